"""Writes reference.md from the functions' declarations."""

from pathlib import Path

from dbmine.errors import show
from dbmine.functions.catalog import FUNCTIONS, signature
from dbmine.functions.declaration import Function, TableFunction


def entry(function: Function) -> str:
    heading, arguments = signature(function), ""
    if isinstance(function, TableFunction):
        heading = f"{function.name}({', '.join(each.name for each in function.parameters if each.positional)})"
        arguments = "| Argument | Default | Meaning |\n|---|---|---|\n"
        for each in function.parameters:
            arguments += (
                f"| `{each.name}` | {'' if each.default is None else f'`{show(each.default)}`'} | {each.help} |\n"
            )
    parts = [f"## {function.name}", f"`{heading}`", function.description, f"Returns: {function.returns}.", arguments]
    return "\n\n".join(part.strip() for part in [*parts, f"```sql\n{function.example};\n```"] if part)


def reference() -> str:
    introduction = (
        "# Reference\n\nWritten by `docs/write_reference.py`. `FROM dbmine_functions()` lists the same in SQL."
    )
    return "\n\n".join([introduction, *map(entry, FUNCTIONS)]) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference(), encoding="utf-8")
