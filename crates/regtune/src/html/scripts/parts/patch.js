// The patch, coloured as a diff, with a link that saves it.

import { folded, scrolling } from "scripts/parts/basics.js";
import { html, nothing } from "vendor/lit-html.js";

const MOST_OPEN_LINES = 500;

export function patch(diff, command) {
  if (!diff) return nothing;
  const lines = diff.replace(/\n$/, "").split("\n");
  const listing = () =>
    html`<div class="listing">
      ${scrolling("The patch", html`<pre class="diff">${lines.map(line)}</pre>`)}
    </div>`;
  return html`<section class="card">
    <h2>Patch</h2>
    ${saving(diff, command)}
    ${lines.length > MOST_OPEN_LINES ? folded(`Its ${lines.length} lines`, listing) : listing()}
  </section>`;
}

function saving(diff, command) {
  // Bytes that are not UTF-8 were replaced in the report, so this copy would not apply.
  if (diff.includes("\ufffd"))
    return html`<p>The source is not UTF-8, so use the file that <code>--patch</code> writes.</p>`;
  const address = URL.createObjectURL(new Blob([diff], { type: "text/x-diff" }));
  return html`<p>
    <a href=${address} download="regtune.patch">Save it</a>, and apply it with
    <code>${command} &lt; regtune.patch</code>.
  </p>`;
}

function line(text, index, lines) {
  const isFile = (at) => lines[at]?.startsWith("--- ") && lines[at + 1]?.startsWith("+++ ");
  const kind =
    isFile(index) || isFile(index - 1) ? "file" : { "+": "added", "-": "removed", "@": "hunk" }[text[0]];
  return html`<span class=${kind ?? ""}>${text + "\n"}</span>`;
}
