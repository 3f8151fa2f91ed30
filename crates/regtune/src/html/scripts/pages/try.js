// The page of `try`.

import { typeset } from "scripts/format.js";
import { list, withCode } from "scripts/parts/basics.js";
import { table } from "scripts/parts/table.js";
import { html, nothing } from "vendor/lit-html.js";

const card = (title, content) =>
  html`<section class="card">
    <h2>${title}</h2>
    ${content}
  </section>`;

const sentences = (title, lines) => (lines.length ? card(title, list(lines.map(withCode))) : nothing);

function kernelTable(titles, rows) {
  const column = (title, index) => ({
    title: title[0].toUpperCase() + title.slice(1),
    isText: true,
    value: (row) => (title === "speedup" ? row.speedup : row.cells[index]),
    cell: (row) => typeset(row.cells[index]),
  });
  const columns = [{ title: "Kernel", isText: true, value: (row) => row.name }, ...titles.map(column)];
  return table({ noun: "kernel", columns, rows, searchText: (row) => `${row.name} ${row.cells[0]}` });
}

export const page = ({ reasons, columns, kernels, unchecked, basis, files }) => [
  sentences("Why", reasons),
  kernels.length ? card("Kernels, before and after", kernelTable(columns, kernels)) : nothing,
  sentences("Not checked", unchecked),
  sentences("What it rests on", basis),
  sentences("Edited files", files),
];
