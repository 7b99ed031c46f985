// A press on a column's heading sorts its table. Cells without a figure stay last.
const names = new Intl.Collator(undefined, { numeric: true });

function sortBy(heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const each of heading.parentElement.cells) each.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const text = (row) => row.cells[heading.cellIndex].textContent;
  const figure = (row) => parseFloat(text(row).replaceAll(",", ""));
  const order = heading.classList.contains("text")
    ? (one, other) => sign * names.compare(text(one), text(other))
    : (one, other) =>
        isNaN(figure(one)) - isNaN(figure(other)) || sign * (figure(one) - figure(other)) || 0;
  const [body] = heading.closest("table").tBodies;
  body.append(...[...body.rows].sort(order));
}

for (const heading of document.querySelectorAll("th")) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  button.onclick = () => sortBy(heading);
  heading.append(button);
}
