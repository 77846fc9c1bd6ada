"""What the web page asks of a large cloud, and whether that holds others up."""

import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from threading import Event

from benchmarks.measures import Figures
from benchmarks.starts import read_until
from benchmarks.usage import cpu_seconds
from benchmarks.workload import Cloud

_SAMPLES = 3


def measure_page(cloud: Cloud) -> Figures:
    port, pids, done = cloud.ports[-1], cloud.controller.server.pids(), Event()
    questions = {
        "the Cloud view": "cloud",
        "the list of projects": "projects",
        "a project's topology": f"topology?project={port['project_id']}",
        "a search for one MAC": f"search?text={port['mac_address']}",
        "a search that finds every port": "search?text=fa:16",
    }

    def ask(path: str) -> tuple[float, float]:
        start, used = time.perf_counter(), cpu_seconds(pids)
        cloud.api.http.get(f"/baryon/v1/{path}").raise_for_status()
        return (time.perf_counter() - start) * 1000, (cpu_seconds(pids) - used) * 1000

    figures: Figures = {}
    with ThreadPoolExecutor(1) as reader:
        reading = reader.submit(read_until, cloud, done)
        try:
            for name, path in questions.items():
                took, cpu = zip(*(ask(path) for _ in range(_SAMPLES)), strict=True)
                figures |= {f"{name} (ms)": median(took), f"{name}, CPU (ms)": median(cpu)}
        finally:
            done.set()
    return figures | {"an API read beside those, worst (ms)": max(reading.result())}
