import csv
import io

import pandas as pd

from mi_ray.tables.table import read_table
from mi_ray.tables.writing import write_csv, write_latex, write_markdown


def test_csv_runs_no_formula_and_reads_back_whole(tmp_path):
    frame = pd.DataFrame({"=name": ["=SUM(A1)", 'a;=b,"c"\nd', "@x"], "value": [-0.1 / 3, None, -1e-300]})
    text = write_csv(frame)
    assert [row[0] for row in csv.reader(io.StringIO(text))] == ["'=name", "'=SUM(A1)", 'a;=b,"c"\nd', "'@x"]
    (tmp_path / "t.csv").write_text(text)
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.csv"), frame, check_exact=True)


def test_markdown_keeps_markup_as_text():
    frame = pd.DataFrame({"mi_bits": ["<script>|[a](b)\n_c_"], "r": [0.123456]})
    assert write_markdown(frame).splitlines() == [
        "| mi_bits | r |",
        "| --- | ---: |",
        r"| &lt;script&gt;\|\[a\](b) \_c\_ | 0.1235 |",
    ]


def test_latex_keeps_commands_as_text():
    lines = write_latex(pd.DataFrame({"a_b": [r"\input{x} 5% & ResNet-18"], "τ": [-0.5]})).splitlines()
    assert lines[2] == r"a\_b & $\tau$ \\"
    assert lines[4] == r"\textbackslash{}input\{x\} 5\% \& ResNet-18 & $-$0.5 \\"
