// Long tables can be searched, and sorted by a heading. The page is complete without this.
for (const filter of document.querySelectorAll(".filter")) {
  const table = filter.parentElement.querySelector("table");
  const rows = [...table.tBodies[0].rows];
  const headings = [...table.tHead.rows[0].cells];
  filter.hidden = false;

  filter.querySelector("input").addEventListener("input", ({ target }) => {
    const words = target.value.toLowerCase().split(/\s+/).filter(Boolean);
    for (const row of rows) {
      const text = [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
    const shown = rows.filter((row) => !row.hidden).length;
    filter.querySelector("output").value = words.length ? `${shown} of the ${rows.length} listed here` : "";
  });

  headings.forEach((heading, column) => {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    button.addEventListener("click", () => {
      const isNumber = heading.classList.contains("n");
      const falls = heading.ariaSort ? heading.ariaSort === "ascending" : isNumber;
      const text = (row) => row.cells[column].textContent;
      const number = (row) => parseFloat(text(row).replaceAll(",", "")) || 0;
      const compare = (a, b) => (isNumber ? number(a) - number(b) : text(a).localeCompare(text(b)));
      for (const other of headings) other.ariaSort = null;
      heading.ariaSort = falls ? "descending" : "ascending";
      table.tBodies[0].append(...[...rows].sort((a, b) => (falls ? compare(b, a) : compare(a, b))));
    });
  });
}
