"""Markdown tables, printed as they are measured."""


def line(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def head(*names):
    line(*names)
    line(*["---"] * len(names))


def milliseconds(seconds):
    if seconds is None:
        return ""
    return f"{seconds * 1e3:.3g}" if seconds < 1 else f"{seconds * 1e3:.0f}"
