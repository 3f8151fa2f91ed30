// What the page of `tune` begins with: what its headline rests on, the edits and the assumptions.

import { typeset } from "scripts/format.js";
import { list, section } from "scripts/parts/basics.js";
import { linkTo } from "scripts/parts/kernels.js";
import { html, nothing } from "vendor/lit-html.js";

export function answer(summary, kernels) {
  const edit = ({ kernel, gain, description }) => [
    html`<a href=${linkTo(kernel)}>${kernels[kernel].short_name}</a>`,
    gain ? `: ${typeset(gain)}` : nothing,
    html`<div><code>${description}</code></div>`,
  ];
  return html`<section class="card answer" aria-label="Summary">
    ${summary.basis ? html`<p>${summary.basis}</p>` : nothing}
    <p class="coverage">${summary.coverage.join(" ")}</p>
    ${summary.groups.map(({ title, edits }) => section(title, null, list(edits.map(edit))))}
    ${summary.assumptions.length ? section("What is still assumed", null, list(summary.assumptions)) : nothing}
  </section>`;
}
