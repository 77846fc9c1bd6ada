"""clouds.yaml, as editors save it."""

import pytest
from openstack.exceptions import ConfigException

from controller.credentials import Clouds

TEXT = "clouds:\r\n  old:\r\n    auth:\r\n      password: café\r\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_is_read(tmp_path, encoding):
    (path := tmp_path / "clouds.yaml").write_text(TEXT, encoding)

    assert Clouds([str(path)]).cloud_config["clouds"]["old"]["auth"]["password"] == "café"


@pytest.mark.parametrize(
    ("content", "cause"),
    [(TEXT.encode("cp1252"), "is not UTF-8"), (TEXT.replace("é", ": x").encode(), "line 4")],
)
def test_a_broken_file_is_named_and_no_other_takes_its_place(tmp_path, content, cause):
    (broken := tmp_path / "clouds.yaml").write_bytes(content)
    (other := tmp_path / "other.yaml").write_text(TEXT)

    with pytest.raises(ConfigException, match=f"{broken} .*{cause}") as raised:
        Clouds([str(broken), str(other)])
    assert "caf" not in str(raised.value)


def test_a_key_with_no_value_is_unset(tmp_path):
    (path := tmp_path / "clouds.yaml").write_text("clouds:\n  old:\n    region_name:\n    auth_type: none")

    assert Clouds([str(path)]).get_one("old").name == "old"
