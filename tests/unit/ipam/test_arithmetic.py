from itertools import islice
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from netaddr import IPNetwork, IPSet

from controller.ipam.cycle import free_numbers
from controller.ipam.layout import check_layout, default_gateway, default_pools, eui64_address
from controller.ipam.prefixes import cut_prefix, prefixes_without
from controller.model.errors import Exhausted
from controller.model.subnet import Subnet
from controller.model.subnetpool import SubnetPool

seeded = settings(derandomize=True, deadline=None, database=None)
numbers = st.integers(0, 300)


@seeded
@given(st.sets(numbers, max_size=8), st.sets(numbers), st.none() | numbers)
def test_every_free_number_comes_once_and_those_ahead_of_the_cursor_first(ends, taken, after):
    spans = list(zip(sorted(ends)[::2], sorted(ends)[1::2], strict=False))
    free = [number for first, last in spans for number in range(first, last + 1) if number not in taken]

    found = free_numbers(spans[::-1], after, lambda first, last: [n for n in taken if first <= n <= last])

    assert list(found) == sorted(free, key=lambda number: after is not None and number <= after)


def test_a_huge_and_busy_range_is_asked_about_one_small_window():
    windows = []

    def taken(first, last):
        windows.append(last - first + 1)
        return range(first, min(last, 10**9) + 1)

    assert list(islice(free_numbers([(1, 2**64)], 10**9, taken), 2)) == [10**9 + 1, 10**9 + 2]
    assert windows == [16]


@pytest.mark.parametrize(
    ("cidr", "gateway", "pools"),
    [
        ("10.0.0.0/8", "10.0.0.1", ["10.0.0.2-10.255.255.254"]),
        ("10.0.0.0/24", "10.0.0.9", ["10.0.0.1-10.0.0.8", "10.0.0.10-10.0.0.254"]),
        ("10.0.0.0/24", "192.0.2.1", ["10.0.0.1-10.0.0.254"]),
        ("10.0.0.0/31", None, ["10.0.0.0-10.0.0.1"]),
        ("255.255.255.255/32", default_gateway("255.255.255.255/32"), ["255.255.255.255-255.255.255.255"]),
        ("2001:db8::/64", "2001:db8::1", ["2001:db8::2-2001:db8::ffff:ffff:ffff:ffff"]),
        ("2001:db8::/120", "2001:db8::", ["2001:db8::1-2001:db8::ff"]),
    ],
)
def test_default_pools_hold_every_usable_address_but_the_gateway(cidr, gateway, pools):
    made = default_pools(cidr, gateway)
    check_layout(cidr, gateway, made)
    assert [f"{pool.start}-{pool.end}" for pool in made] == pools


def test_eui64_flips_the_local_bit_and_inserts_fffe():
    assert eui64_address("2001:db8:1::/64", "fa:16:3e:12:34:56") == "2001:db8:1:0:f816:3eff:fe12:3456"


@seeded
@given(st.lists(st.integers(24, 30), max_size=12))
def test_prefixes_never_overlap_and_run_out_only_when_there_is_no_room(lengths):
    pool = SubnetPool(
        id="p",
        prefixes=("10.0.0.0/23",),
        ip_version=4,
        default_prefixlen=24,
        min_prefixlen=24,
        max_prefixlen=30,
    )
    subnets, free = [], IPSet(pool.prefixes)
    for length in lengths:
        if free.size < 2 ** (32 - length):
            with pytest.raises(Exhausted):
                cut_prefix(pool, subnets, "red", None, length)
            continue
        cidr = cut_prefix(pool, subnets, "red", None, length)
        assert IPNetwork(cidr) in free
        assert IPNetwork(cidr).prefixlen == length
        free.remove(cidr)
        subnets.append(Subnet(id=cidr, network_id="n", ip_version=4, cidr=cidr))


prefixes = st.lists(
    st.builds(
        lambda host, length: str(IPNetwork(f"10.0.0.{host}/{length}").cidr),
        st.integers(0, 255),
        st.integers(25, 32),
    ),
    max_size=8,
)


@seeded
@given(prefixes, prefixes)
def test_prefixes_are_removed_as_from_a_set(held, removed):
    merged = tuple(map(str, IPSet(held).iter_cidrs()))
    pool = SimpleNamespace(prefixes=merged, ip_version=4)

    left = prefixes_without(pool, [*removed, "::/64"])

    assert list(left) == [str(each) for each in (IPSet(held) - IPSet(removed)).iter_cidrs()]
