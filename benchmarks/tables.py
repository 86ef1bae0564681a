"""Markdown tables for the benchmarks' figures."""

import itertools


def print_table(header, rows):
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("|", " | ".join(map(_cell, row)), "|", flush=True)
    print()


def _cell(value):
    if not isinstance(value, float):
        return str(value)
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"
