// A table that sorts and filters any number of rows, and holds one page of them in the document.

import { count, whole } from "scripts/format.js";
import { basis, scrolling, stateful } from "scripts/parts/basics.js";
import { html, nothing } from "vendor/lit-html.js";

const collator = new Intl.Collator("en", { numeric: true });

/**
 * A column has a `title` and a `value(row)` to sort by. It may have `cell(row)` or `format(value)` to
 * show that, a `basis`, and `isText`. With `searchText(row)` there is a filter, and with `choose(row)`
 * the first cell is a button.
 */
export function table({ noun, columns, rows, pageSize = 15, searchText, choose, chosen }) {
  let searchable;
  const matching = (filter) => {
    const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
    if (words.length === 0) return rows;
    searchable ??= rows.map((row) => searchText(row).toLowerCase());
    return rows.filter((_, index) => words.every((word) => searchable[index].includes(word)));
  };
  const page = Math.floor(Math.max(rows.indexOf(chosen), 0) / pageSize);

  return stateful({ shown: rows, filter: "", order: null, page, chosen }, (state, update) => {
    const arrange = (filter, order) =>
      update({ filter, order, page: 0, shown: sorted(matching(filter), order) });
    const first = state.page * pageSize;
    const isLong = rows.length > pageSize;
    const pick = (row) => {
      update({ chosen: row });
      choose(row);
    };
    const line = (row) => html`
      <tr aria-current=${row === state.chosen}>
        ${columns.map((column, index) => cell(column, row, index === 0 && choose && pick))}
      </tr>
    `;
    const grid = html`<table class="figures">
      <thead>
        <tr>
          ${columns.map((column) => heading(column, state.order, (order) => arrange(state.filter, order)))}
        </tr>
      </thead>
      <tbody>
        ${state.shown.slice(first, first + pageSize).map(line)}
      </tbody>
    </table>`;
    const filter = () =>
      html`<input
        type="search"
        aria-label="Filter the ${noun}s"
        placeholder="Filter ${count(rows.length, noun)}"
        @input=${({ target }) => arrange(target.value, state.order)}
      />`;
    return html`
      ${isLong ? html`<div class="toolbar">${searchText ? filter() : nothing} ${pager(state, pageSize, update)}</div>` : nothing}
      ${scrolling(`Table of ${noun}s`, grid)}
    `;
  });
}

/** Unknown values come last in both directions. */
function sorted(rows, order) {
  if (!order) return rows;
  const { column, direction } = order;
  const compare = column.isText ? collator.compare : (a, b) => a - b;
  return rows
    .map((row) => [column.value(row), row])
    .sort(([a], [b]) => (a == null || b == null ? (a == null) - (b == null) : direction * compare(a, b)))
    .map(([, row]) => row);
}

function heading(column, order, sort) {
  const current = order?.column === column ? order.direction : 0;
  const direction = -current || (column.isText ? 1 : -1);
  return html`
    <th
      scope="col"
      class=${column.isText ? "text" : "number"}
      aria-sort=${["descending", "none", "ascending"][current + 1]}
    >
      <button @click=${() => sort({ column, direction })}>${column.title}</button>${basis(column.basis)}
    </th>
  `;
}

function cell({ title, value, format = whole, cell, isText }, row, pick) {
  const content = cell ? cell(row) : isText ? value(row) : format(value(row));
  return html`<td class=${isText ? "text" : "number"} data-title=${title}>
    ${pick ? html`<button @click=${() => pick(row)}>${content}</button>` : content}
  </td>`;
}

function pager({ shown, page }, pageSize, update) {
  const last = Math.min((page + 1) * pageSize, shown.length);
  const range = shown.length
    ? `${whole(page * pageSize + 1)}–${whole(last)} of ${whole(shown.length)}`
    : "Nothing matches";
  // A disabled button would drop the keyboard's focus.
  const turn = (label, by, isPossible) =>
    html`<button aria-disabled=${!isPossible} @click=${() => isPossible && update({ page: page + by })}>
      ${label}
    </button>`;
  return html`<div class="pager">
    <span role="status">${range}</span> ${turn("Previous", -1, page > 0)}
    ${turn("Next", 1, last < shown.length)}
  </div>`;
}
