"""Whatever is typed, a parser gives what was meant or refuses in one line."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from laprl.envs.maps import parse_map
from laprl.report.scores import read_scores
from laprl.settings.yaml import read_yaml
from laprl.text import from_spreadsheet, spreadsheet_text

quick = settings(derandomize=True, database=None, max_examples=150, deadline=None)


def texts(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=25).map("".join)


def parsed(parse, *arguments):
    try:
        return parse(*arguments)
    except ValueError as error:
        message = str(error)
    assert len(message.splitlines()) == 1
    return None


@quick
@given(texts(*"X.# SG\n\n\n", "2,3\n", "\r\n", "\t"))
def test_a_map_is_one_region_that_reads_back_as_itself(text):
    if (floor := parsed(parse_map, text)) is not None:
        again = parse_map("\n".join(map("".join, np.where(floor, ".", "X"))))
        assert floor.any()
        assert np.array_equal(again, floor)


@quick
@given(texts(*"[]{},?-'\"\n ", ": ", "a", "1.10", "&a ", "*a ", "<<: ", "2026-13-01", "!!float "))
def test_yaml_gives_only_text_as_keys(text):
    if isinstance(values := parsed(read_yaml, text, "file"), dict):
        assert all(isinstance(key, str | tuple) for key in values)


@quick
@given(
    st.lists(st.floats(-1e7, 1e7), min_size=1, max_size=4),
    st.sampled_from([",.", ";,", ";.", "\t,"]),
    st.sampled_from([".3f", ".1f", ",.3f", ",.0f", "e"]),
)
def test_a_score_is_never_misread(tmp_path_factory, scores, marks, form):
    separator, decimal = marks
    meant = [format(score, form) for score in scores]
    typed = [
        text.translate(str.maketrans(".,", ",.")) if decimal == "," else text for text in meant
    ]
    rows = [["game", "seed", "score"], *(["pong", str(i), f'"{t}"'] for i, t in enumerate(typed))]
    path = tmp_path_factory.getbasetemp() / "scores.csv"
    path.write_text("\n".join(map(separator.join, rows)))
    if (table := parsed(read_scores, path)) is not None:
        assert table["score"].tolist() == [float(text.replace(",", "")) for text in meant]


@quick
@given(texts(*"='+-@a1"))
def test_a_label_comes_back_from_a_spreadsheet_and_is_never_a_formula(label):
    assert from_spreadsheet(spreadsheet_text(label)) == label
    assert not spreadsheet_text(label).startswith(tuple("=+-@"))
