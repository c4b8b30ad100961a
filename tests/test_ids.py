"""A case's id converts to text and back without loss."""

from hypothesis import given
from hypothesis import strategies as st

from deepeval_multirun.core.ids import CaseId

PIECES = ["a.py::t", "[g3]", "#", "case-0123456789ab", "2", "0", " (", "run ", "output ", ")", "\n"]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_comes_back_as_it_was(text):
    assert str(CaseId.parse(text)) == text


def test_the_stored_form():
    id = CaseId("a.py::t[golden3]", "0123456789ab", number=2, repeat=3, run=4, again=5)
    text = "a.py::t[golden3]#case-0123456789ab#2 (repeat 3) (run 4) (5)"
    assert (str(id), CaseId.parse(text)) == (text, id)
    assert str(id.case) == "a.py::t[golden3]#case-0123456789ab#2 (repeat 3)"
    assert (
        str(id.without_shifting_numbers.without_file)
        == "t[golden]#case-0123456789ab (repeat 3) (run 4)"
    )
    assert str(CaseId("", "0123456789ab", output=1)) == "case-0123456789ab (output 1)"


def test_a_name_that_ends_like_a_mark_is_one_case_in_every_run():
    assert CaseId.parse("Invoice (2) (run 1)").case == CaseId.parse("Invoice (2)").case
