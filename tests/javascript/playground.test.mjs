// The playground in Chromium, opened from its file and used by keyboard and mouse.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";

import { startBrowser } from "./browser.mjs";
import { lw, pathOf } from "./support.mjs";

const PAGE = pathToFileURL(pathOf("build/javascript/playground/index.html")).href;
const browser = await startBrowser();
const { evaluate, send, until } = browser;
after(browser.close);

const find = (selector) => `document.querySelector(${JSON.stringify(selector)})`;
const textOf = (selector) => evaluate(`${find(selector)}.textContent`);
const settle = () => until(`${find("form")}?.ariaBusy === "false"`);

async function open(settings = {}) {
  await send("Page.navigate", { url: "about:blank" });
  await send("Page.navigate", { url: `${PAGE}#${new URLSearchParams(settings)}` });
  await settle();
}

/** Changes the link of the page that is open. */
const follow = (settings) => evaluate(`location.hash = "${new URLSearchParams(settings)}"`);

async function type(text, name = "expression") {
  await evaluate(`${find(`[name="${name}"]`)}.select(); ${find(`[name="${name}"]`)}.focus()`);
  for (const letter of text) {
    await send("Input.insertText", { text: letter });
  }
  await settle();
}

async function choose(name, value) {
  await evaluate(`${find(`[name=${name}]`)}.value = "${value}"`);
  await evaluate(`${find(`[name=${name}]`)}.dispatchEvent(new Event("input", { bubbles: true }))`);
  await settle();
}

/** `across` is a share of the element's width. */
async function click(selector, across = 0.5) {
  await evaluate(`${find(selector)}.scrollIntoView()`);
  const box = await evaluate(`${find(selector)}.getBoundingClientRect().toJSON()`);
  const place = { x: box.x + across * box.width, y: box.y + box.height / 2, button: "left" };
  for (const action of ["mousePressed", "mouseReleased"]) {
    await send("Input.dispatchMouseEvent", { type: action, ...place, clickCount: 1 });
  }
}

const numberIn = (text) => Number(text.replaceAll("−", "-").replace("∞", "Infinity"));
const curves = () =>
  evaluate('[...document.querySelectorAll("#plot path")].map((path) => path.getAttribute("d"))');

/** Each mode's worst error in ULP and absolutely, once the WGSL has had its turn. */
async function errors() {
  await until(`!${find("#gpu")}.textContent.startsWith("Running")`);
  const rows = await evaluate(
    `[...${find("#errors")}.rows].map((row) => [...row.cells].map((cell) => cell.textContent))`);
  return Object.fromEntries(rows.map(([mode, ulps, , absolute]) =>
    [mode, { ulps: numberIn(ulps), absolute: numberIn(absolute) }]));
}

test("typing changes the plot and the text, and a mistake shows its caret", async () => {
  await browser.resize(1280, 900);
  await open();
  const before = await curves();
  assert.match(await textOf("#text"), /fn lw_gelu\(/);
  await type("sin(x) * y");
  await type("3", "in.y");
  assert.match(await textOf("#text"), /fn lw_sin\(/);
  assert.equal(new Set([...before, ...await curves()]).size, 4);

  await click("#plot svg", 0.8);
  const legend = /^value (\S+)d\/dx (\S+)at x = (\S+)$/.exec(await textOf("#plot figcaption"));
  const [value, slope, x] = legend.slice(1).map(numberIn);
  const distance = Math.hypot(value - 3 * Math.sin(x), slope - 3 * Math.cos(x));
  assert.ok(x > 1 && distance < 1e-4, legend[0]);

  await type("y * sqtr(x)");
  assert.match(await textOf("#problem"), /'sqrt'\?\n {4}y \* sqtr\(x\)\n {8}\^$/);
  assert.equal(await textOf("#problem .quote"), "    y * sqtr(x)\n        ^");
  await type("y * sqrt(x)");
  assert.equal(await textOf("#problem"), "");
  await type("9", "from");
  assert.match(await textOf("#problem"), /range/);
});

test("the WGSL runs, and each mode's error is measured", async () => {
  await open({ expression: "exp(x)" });
  const found = await errors();
  assert.match(await textOf("#gpu"), /The WGSL ran on .*swiftshader/);
  assert.deepEqual(Object.keys(found), ["strict, CPU", "fast, CPU", "fast, WGSL", "native, WGSL"]);
  Object.values(found).forEach(({ ulps }) => assert.ok(ulps > 0.4 && ulps < 200, `${ulps}`));

  const x = Float32Array.from({ length: 2001 }, (_, i) => (i - 1000) / 250);
  const [{ data }] = lw.compile("exp(x)").run({ x });
  const worst = Math.max(...Array.from(x, Math.exp).map((truth, i) =>
    Math.abs(data[i] - truth) / 2 ** (Math.floor(Math.log2(truth)) - 23)));
  assert.equal(found["strict, CPU"].ulps, Number(worst.toPrecision(3)));

  await type("(exp(x) - 1) / x");
  assert.ok((await errors())["strict, CPU"].ulps > 50);
  await type("exp(30 * x) / exp(29 * x)"); // overflows on the way, in float32 only
  assert.equal((await errors())["strict, CPU"].ulps, Infinity);
});

test("the WGSL runs for other kinds of program", async () => {
  const cases = [
    ["softmax(x * s, axis=-1), max(x, axis=-1), argmax(x, axis=-1)", "float32", 1e-6],
    ["def main(unused, x):\n    return flip(x), x > 0", "float32", 0],
    ["exp(1j * x)", "float32", 1e-4],
    ["tanh(x)", "float16", 1e-3],
    ["float8_e4m3fn(x)", "bfloat16", 0],
  ];
  for (const [expression, dtype, bound] of cases) {
    await open({ expression, dtype });
    const error = (await errors())["fast, WGSL"]?.absolute;
    assert.ok(error <= bound, `${expression}: ${error}; ${await textOf("#gpu")}`);
  }
});

test("each target's text can be copied", async () => {
  await open({ expression: "silu(x)" });
  const kernel = lw.compile("silu(x)", { mode: "fast" });
  const inputs = { x: new Float32Array(2001) };
  for (const target of ["ptx", "ir", "schedule"]) {
    await choose("target", target);
    assert.equal(await textOf("#text"), kernel.emit(target, inputs));
  }
  for (const target of ["c", "cuda", "opencl", "metal", "glsl", "hlsl", "wgsl"]) {
    await choose("target", target);
    assert.equal(await textOf("#text"), kernel.emit(target, inputs, { form: "functions" }));
  }
  await choose("of", "derivative");
  await choose("form", "kernel");
  await choose("lanes", "4");
  // The button soon has its own label back, so polling could miss its answer.
  await evaluate(`new MutationObserver(([{ target }]) => (window.answer ??= target.textContent))
    .observe(${find("#copy-text")}, { childList: true })`);
  await click("#copy-text");
  await until("window.answer");
  assert.equal(await evaluate("window.answer"), "Copied");
  assert.equal(await evaluate("navigator.clipboard.readText()"),
    kernel.derivative("x").emit("wgsl", inputs, { width: 4 }));
});

test("the link holds the page, and its expression stays text", async () => {
  const markup = "<b id=planted>&amp;#%</b>";
  await open();
  await type(`x * \`${markup}\` + t`);
  await type("2.5", `in.${markup}`);
  await choose("axis", "t");
  await choose("target", "glsl");
  const page = async () => [await curves(), await textOf("#text"), await textOf("#parameters")];
  const before = await page();
  assert.ok(before[2].includes(markup));
  await until('location.hash.includes("glsl")');
  await open(await evaluate("location.hash.slice(1)"));
  assert.deepEqual(await page(), before);
  assert.equal(await evaluate(find("#planted")), null);

  await follow({ expression: markup, target: markup });
  await until(`${find("#problem")}.textContent.includes(${JSON.stringify(markup)})`);
  assert.equal(await evaluate(find("#planted")), null);
  assert.equal(await evaluate(`${find("[name=target]")}.value`), "wgsl");
});

test("a program that would take minutes gives way to the next", async () => {
  await open();
  await evaluate(`window.stops = 0;
    const { terminate } = Worker.prototype;
    Worker.prototype.terminate = function () { window.stops++; terminate.call(this); }`);
  // A much larger sum would be refused at once, since WebAssembly counts bytes in 32 bits.
  await follow({ expression: "sum(betaln(x[:, None, None], x[:, None] + x[:20]))" });
  await until(`${find("form")}.ariaBusy === "true"`);
  await type("erf(x)");
  assert.match(await textOf("#text"), /fn lw_erf\(/);
  assert.ok(await evaluate("window.stops") > 0, "the slow program ended by itself");
});

test("every example works", async () => {
  await open();
  for (let i = 1; i <= await evaluate(`${find("#examples")}.children.length`); i++) {
    const before = await curves();
    await click(`#examples :nth-child(${i})`);
    await settle();
    assert.notDeepEqual(await curves(), before);
    assert.match(await textOf("#text"), /^\/\/ WGSL/);
  }
});

test("it fits a phone, and says when there is no WebGPU", async () => {
  await browser.resize(360, 740, true);
  await send("Page.addScriptToEvaluateOnNewDocument", { source: "delete Navigator.prototype.gpu" });
  await open({ expression: `gamma(x) * ${"long_name".repeat(9)}` });
  assert.deepEqual(Object.keys(await errors()), ["strict, CPU", "fast, CPU"]);
  assert.match(await textOf("#gpu"), /no WebGPU/);
  await click("summary");
  await until(`${find("#functions")}.textContent.includes("gelu(x)")`);
  assert.equal(await evaluate("document.documentElement.scrollWidth"), 360);
});

test("all this made no request, and logged no error", () => {
  const urls = browser.heard("Network.requestWillBeSent").map(({ request }) => request.url);
  assert.deepEqual([...new Set(urls.filter((url) => !url.startsWith("data:")))], [PAGE]);
  assert.deepEqual(browser.heard("Runtime.exceptionThrown"), []);
  const entries = browser.heard("Log.entryAdded").map(({ entry }) => entry);
  assert.deepEqual(entries.filter(({ level }) => level === "error"), []);
});
