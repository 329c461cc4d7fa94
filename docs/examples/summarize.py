"""Read a table of monthly prices; write summary.csv and chart.svg in the working directory.

Nothing here knows of jobfs. In a job the working directory is /artifacts, so both files are kept.
"""

import csv
import html
import statistics
import sys
from pathlib import Path

WIDTH, HEIGHT, MARGIN = 640, 360, 70
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7"]

Prices = dict[str, list[float]]


def read_prices(path: str) -> Prices:
    prices: Prices = {}
    with open(path, newline="") as file:
        for row in sorted(csv.DictReader(file), key=lambda row: row["month"]):
            prices.setdefault(row["item"], []).append(float(row["price"]))
    return prices


def write_summary(prices: Prices) -> None:
    with open("summary.csv", "w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["item", "lowest", "mean", "highest", "change_percent"])
        for item, series in prices.items():
            change = 100 * (series[-1] / series[0] - 1)
            figures = [min(series), statistics.mean(series), max(series), change]
            table.writerow([item, *(f"{figure:.2f}" for figure in figures)])


def draw_series(item: str, series: list[float], ceiling: float, colour: str) -> str:
    step = (WIDTH - 2 * MARGIN) / max(len(series) - 1, 1)
    heights = [HEIGHT - MARGIN - price / ceiling * (HEIGHT - 2 * MARGIN) for price in series]
    points = " ".join(f"{MARGIN + i * step:.1f},{y:.1f}" for i, y in enumerate(heights))
    return (
        f'<g fill="{colour}">'
        f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'
        f'<text x="{MARGIN - 8}" y="{heights[0]:.1f}" text-anchor="end">{html.escape(item)}</text>'
        f'<text x="{WIDTH - MARGIN + 8}" y="{heights[-1]:.1f}">{series[-1]:.2f}</text></g>'
    )


def write_chart(prices: Prices) -> None:
    ceiling = max(max(series) for series in prices.values())
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}"'
        ' font-family="sans-serif" font-size="14">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{MARGIN}" y="35" font-size="18">Prices by month</text>',
        f'<path d="M{MARGIN} {HEIGHT - MARGIN}H{WIDTH - MARGIN}" stroke="gray"/>',
        *(draw_series(item, series, ceiling, COLOURS[i % len(COLOURS)])
          for i, (item, series) in enumerate(prices.items())),
        "</svg>\n",
    ]
    Path("chart.svg").write_text("\n".join(lines))


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("usage: summarize.py PRICES.csv")
    prices = read_prices(sys.argv[1])
    write_summary(prices)
    write_chart(prices)
    print(f"Summarized {len(prices)} items in summary.csv and chart.svg")


if __name__ == "__main__":
    main()
