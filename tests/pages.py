"""Pages of docs/ that have a part which is generated from the source."""

START, END = "<!-- generated: start -->\n", "<!-- generated: end -->\n"


def updated(page, generated):
    before, rest = page.read_text(encoding="utf-8").split(START)
    return before + START + generated + END + rest.split(END)[1]


def update(page, generated):
    page.write_text(updated(page, generated), encoding="utf-8", newline="\n")
