from pathlib import Path

from benchmarks.headlines import headlines


def test_the_readme_gives_the_figures_of_the_results_page():
    readme = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
    assert str(headlines()) in readme, "run python -m benchmarks.headlines --update README.md"
