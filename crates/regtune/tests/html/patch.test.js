// Getting the patch out of the page.

import assert from "node:assert/strict";
import { test } from "node:test";
import { measured, onReport, texts } from "./support.js";

async function clipboard(page) {
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  return page.evaluate(() => navigator.clipboard.readText());
}

test("the patch has one name, and its buttons are on the first screen", async () => {
  const named = {
    patch_file: "out/fast one.patch",
    notes: ["Apply the edits with: patch -p1 < 'out/fast one.patch'"],
  };
  const unnamed = { notes: ["--patch FILE writes these edits as a diff."] };
  for (const [fields, name, word] of [
    [named, "fast one.patch", "'fast one.patch'"],
    [unnamed, "regtune.patch", "regtune.patch"],
  ]) {
    await onReport({ ...measured("navier_stokes"), ...fields }, async (page) => {
      const save = page.getByRole("link", { name: `Save ${name}` });
      assert.ok((await save.boundingBox()).y < page.viewportSize().height);
      const [download] = await Promise.all([page.waitForEvent("download"), save.click()]);
      assert.equal(download.suggestedFilename(), name);
      assert.deepEqual(await texts(page, ".notes li, .patch p"), [`Apply it with patch -p1 < ${word}`]);
    });
  }
});

test("a button copies the patch exactly, with or without the clipboard API, and another a line to paste", () => {
  const result = measured("navier_stokes");
  const paste = [{ place: "before_kernel_name", text: "__maxnreg__(32)" }];
  Object.assign(result.kernels[0], { confirmed: false, source: null, paste });
  return onReport(result, async (page) => {
    const copied = async (name) => {
      const button = page.getByRole("button", { name, exact: true });
      await button.click();
      await button.locator("..").getByText("Copied").waitFor();
      return clipboard(page);
    };
    assert.equal(await copied("Copy the patch"), result.patch);
    assert.equal(await copied("Copy"), "__maxnreg__(32)");
    await page.evaluate(() => void (navigator.clipboard.writeText = undefined));
    assert.equal(await copied("Copy the patch"), result.patch);
  });
});

test("a copy by hand keeps every line's end", async () => {
  for (const end of ["\n", "\r\n"]) {
    const patch = `--- a/k.cu\n+++ b/k.cu\n@@ -1,3 +1,3 @@\n-int a;${end}+int b;${end} ${end} int c;${end}`;
    await onReport({ ...measured("navier_stokes"), patch }, async (page) => {
      const dragged = async (from, to) => {
        await page.evaluate(() => getSelection().removeAllRanges());
        await page.mouse.move(...from);
        await page.mouse.down();
        await page.mouse.move(...to, { steps: 4 });
        await page.mouse.up();
        await page.keyboard.press("ControlOrMeta+c");
        return clipboard(page);
      };
      await page.locator(".diff").scrollIntoViewIfNeeded();
      const { x, y, width, height } = await page.locator(".diff").boundingBox();
      const [start, right] = [[x + 2, y + 12], x + width / 2];
      assert.equal(await dragged(start, [right, y + height - 12]), patch);
      assert.equal(await dragged(start, [right, y + height + 8]), patch);
      assert.equal(await dragged(start, [right, y + 12]), "--- a/k.cu");
    });
  }
});
