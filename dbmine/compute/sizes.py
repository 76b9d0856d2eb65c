"""Amounts of memory, as DuckDB spells them."""


def show_bytes(size: int) -> str:
    power = min(max(size, 1).bit_length() - 1, 49) // 10
    return f"{size / 1024**power:.1f} {('bytes', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"
