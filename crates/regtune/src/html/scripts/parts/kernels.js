// The table of a report's kernels, and below it the details of the one that is chosen.

import { table } from "scripts/parts/table.js";
import { html, nothing, render } from "vendor/lit-html.js";

export const archColumn = { title: "Arch", isText: true, value: (kernel) => kernel.arch ?? "unknown" };

/** The address of the kernel at `index`. */
export const linkTo = (index) => `#kernel-${index + 1}`;

/** A kernel has a row for each architecture, file or toolkit that it was built with. */
const rowNoun = (kernels) =>
  new Set(kernels.map((own) => own.name)).size < kernels.length ? "build" : "kernel";

/** `mark(kernel)` stands beside the name. The address keeps the choice, so that a link can name a kernel. */
export function kernelBrowser({ kernels, columns, details, mark = () => nothing, noun = rowNoun(kernels) }) {
  if (kernels.length === 0) return nothing;
  const [overview, panel] = [document.createElement("div"), document.createElement("div")];
  const linked = () => kernels[location.hash.match(/^#kernel-(\d+)$/)?.[1] - 1];
  const show = (kernel) => {
    // A new element, so that nothing stays open from the last kernel.
    const article = document.createElement("article");
    article.className = "card";
    // With it, a link to the kernel that is already shown scrolls too.
    article.id = linkTo(kernels.indexOf(kernel)).slice(1);
    const heading = html`
      <h2 tabindex="-1"><span class="name">${kernel.short_name}</span> ${mark(kernel)}</h2>
      <p class="signature">${kernel.demangled}</p>
    `;
    render([heading, details(kernel)], article);
    panel.replaceChildren(article);
  };
  const choose = (kernel) => {
    show(kernel);
    history.replaceState(null, "", linkTo(kernels.indexOf(kernel)));
    panel.querySelector("h2").focus();
  };
  // A new table opens at the kernel's row, whatever filter the old one had.
  const open = (chosen) => {
    show(chosen);
    const all = [{ title: "Kernel", isText: true, value: (kernel) => kernel.short_name }, ...columns];
    overview.replaceChildren(
      table({ noun, columns: all, rows: kernels, pageSize: 10, searchText, choose, chosen }),
    );
  };
  const reveal = () => {
    panel.firstElementChild.scrollIntoView();
    panel.querySelector("h2").focus({ preventScroll: true });
  };

  open(linked() ?? kernels[0]);
  // By then the panel is in the document.
  if (linked()) queueMicrotask(reveal);
  window.addEventListener("hashchange", () => {
    if (!linked()) return;
    open(linked());
    reveal();
  });
  if (kernels.length === 1) return panel;
  return html`<section class="card kernels" aria-label="Kernels">${overview}</section>
    ${panel}`;
}

function searchText({ name, demangled, arch, file, verdict, findings = [] }) {
  return [name, demangled, arch, file, verdict, ...findings.map((finding) => finding.rule)].join(" ");
}
