from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from reelkeep.inference.events import LabelEvents
from reelkeep.inference.predictor import Decision


def events(labels, hold):
    rule = LabelEvents(hold)
    found = [*rule.add(Decision(label, False, 0.5) for label in labels), *rule.end()]
    assert [each.kind for each in found] == ["start", "end"] * (len(found) // 2)
    pairs = zip(found[::2], found[1::2], strict=True)
    return [(end.decision.label, start.frame, end.frame) for start, end in pairs]


def test_a_flicker_is_no_event_and_events_are_dated_back():
    assert events("aaabaaccc", 2) == [("a", 0, 6), ("c", 6, 9)]
    assert events("aaabaa", 1) == [("a", 0, 3), ("b", 3, 4), ("a", 4, 6)]


def test_an_event_ends_even_if_no_other_label_holds():
    assert events("aaabcbcaaa", 3) == [("a", 0, 3), ("a", 7, 10)]


@given(st.text("abc", max_size=40), st.integers(1, 4))
def test_events_never_overlap_and_last_the_hold(labels, hold):
    found = events(labels, hold)
    assert all(labels[start:end].startswith(label * hold) for label, start, end in found)
    assert all(first[2] <= second[1] for first, second in pairwise(found))
