"""What the fixtures are made of."""

import pytest

pytest.register_assert_rewrite("tests.support.recompute", "tests.support.shared_lab")
