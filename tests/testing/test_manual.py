"""The plug-ins in docs/extending.md pass the tests that it shows."""

import re

from tests.harness import ROOT

_manual = (ROOT / "docs" / "extending.md").read_text()
_defined = {"__name__": __name__}
exec("\n".join(re.findall(r"```python\n(.*?)```", _manual, re.DOTALL)), _defined)

TestNearby, TestWithin = _defined["TestNearby"], _defined["TestWithin"]
test_it_finds_the_bottom_of_a_bowl = _defined["test_it_finds_the_bottom_of_a_bowl"]
