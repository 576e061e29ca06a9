"""Print the tables of docs/attributes.md from the cards of the shipped models."""

from statistics import mean

import traitface
from traitface.traits.catalog import ATTRIBUTE_CATALOG


def print_table(title, names, paper, default, count_wins=False):
    print(f"\n## {title}\n\n| attribute | the paper | `paper` | `default` | labels | features of `paper` |")
    print("|---|--:|--:|--:|---|---|")
    rows = [
        (ATTRIBUTE_CATALOG[name].paper_accuracy, *(100 * card[name]["held_out"] for card in (paper, default)))
        for name in names
    ]
    for name, row in zip(names, rows, strict=True):
        accuracies = " | ".join(f"{accuracy:.1f}" for accuracy in row)
        print(f"| {name} | {accuracies} | {paper[name]['source']} | {', '.join(paper[name]['features'])} |")
    if len(names) > 1:
        means = " | ".join(f"**{mean(column):.1f}**" for column in zip(*rows, strict=True))
        print(f"| **mean of {len(names)}** | {means} | | |")
    if count_wins:
        wins = " | ".join(str(sum(row[column] > row[0] for row in rows)) for column in (1, 2))
        print(f"| above the paper | | {wins} | | |")


def main():
    paper, default = (
        {entry["name"]: entry for entry in traitface.load_model(name).card["attributes"]}
        for name in ("paper", "default")
    )
    pseudo_labeled = [name for name in ATTRIBUTE_CATALOG if paper[name]["model_labelled"]]
    measured = [name for name in ATTRIBUTE_CATALOG if paper[name]["source"].startswith("measured")]
    human_labeled = [name for name in ATTRIBUTE_CATALOG if name not in pseudo_labeled + measured]
    print_table("Labelled by people: balanced accuracy, %", human_labeled, paper, default, count_wins=True)
    print_table("Measured from the pixels: balanced accuracy, %", measured, paper, default)
    print_table("Model-labelled: agreement with the labels, %", pseudo_labeled, paper, default)


if __name__ == "__main__":
    main()
