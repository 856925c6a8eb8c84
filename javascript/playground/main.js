// The playground. Each change to the form goes to a worker, whose study of the program is then
// shown. When the typing pauses, the link is updated and the WGSL is run.
import { load } from "../lanewise/lanewise.js";
import { byId, make, say } from "./dom.js";
import { openGpu, runShader } from "./gpu.js";
import { countOf, errorsOf, partsOf } from "./measure.js";
import { format, keyOf, plotErrors, plotValues } from "./plot.js";
import { currentLink, field, followLink, form, readSettings, showInputs } from "./settings.js";
import { cast } from "./study.js";

/**
 * @typedef {import("../lanewise/lanewise.js").Tensor} Tensor
 * @typedef {import("./study.js").Study} Study
 * @typedef {NonNullable<Study["results"]["value"]> & {axis: string}} Results
 * @typedef {{label: string, outputs: Tensor[]}} Run
 */

const PAUSE_MS = 250;
const PATIENCE_MS = 1000; // for a study that is no longer wanted

const binary = Uint8Array.from(atob(byId("binary").textContent ?? ""), (c) => c.charCodeAt(0));
const lanewise = await load(binary).catch((error) => {
  say("problem", `This browser cannot run Lanewise's WebAssembly: ${error.message}`);
  throw error;
});

/** @type {{results: Results, runs: Run[]} | undefined} */
let shown;

// ---- Showing results ----

/** @param {Results} results */
function showPlot({ axis, steps, strict, slopes }) {
  const cause = slopes.problem?.replace(/^in (a )?derivative: /, "");
  const notes = cause ? [`No derivative: ${cause}`] : [];
  /** @type {import("./plot.js").Curve[]} */
  const curves = [];
  let color = 0;
  strict.forEach((output, k) => {
    const name = strict.length > 1 ? `output ${k + 1}` : "value";
    const parts = partsOf(lanewise, output, steps.length);
    const slope = slopes.value?.[k] ? partsOf(lanewise, slopes.value[k], steps.length) : [];
    if (parts.length === 0) {
      notes.push(`Output ${k + 1} has shape [${output.shape}], so it is not plotted or measured.`);
    }
    parts.forEach((values, part) => {
      const label = parts.length > 1 ? `${name}, ${["real", "imaginary"][part]}` : name;
      curves.push({ label, values, color });
      if (slope[part]) {
        color += strict.length * parts.length === 1 ? 1 : 0;
        curves.push({ label: `d/d${axis}`, values: slope[part], color, isDashed: true });
      }
      color++;
    });
  });
  plotValues(byId("plot"), axis, steps, curves);
  say("notes", notes.join("\n"));
}

/**
 * @param {Results} results
 * @param {Run[]} runs
 */
function showErrors({ axis, steps, reference }, runs) {
  const truth = reference.value ?? [];
  const hasCurve = truth.some((output) => partsOf(lanewise, output, steps.length).length > 0);
  const curves = (hasCurve ? runs : []).map(({ label, outputs }, color) => {
    const { ulps, distances } = errorsOf(lanewise, outputs, truth, steps.length);
    return { label, color, values: ulps, distances };
  });
  byId("errors").replaceChildren(...curves.map((curve) => {
    const worst = Math.max(...curve.values);
    const place = worst ? format(steps[curve.values.indexOf(worst)], 4) : "";
    const cells = [format(worst, 3), place, format(Math.max(...curve.distances), 2)];
    return make("tr", {}, make("td", keyOf(curve), curve.label),
      ...cells.map((text) => make("td", {}, text)));
  }));
  say("error-note", reference.problem ? `No float64 run: ${reference.problem}` : "");
  byId("error-plot").replaceChildren();
  if (hasCurve) {
    plotErrors(byId("error-plot"), axis, steps, curves);
  }
}

/** @param {Results["text"]} text */
function showText({ value, problem }) {
  say("text", problem ?? "");
  const pieces = value?.split(/(^ *(?:(?:\/\/|# ).*\n *)+)/m) ?? []; // the odd ones are comments
  pieces.forEach((piece, i) => byId("text").append(i % 2 ? make("span", {}, piece) : piece));
  byId("text").classList.toggle("problem", !value);
  byId("copy-text").toggleAttribute("disabled", !value);
}

function redraw() {
  if (shown) {
    showPlot(shown.results);
    showErrors(shown.results, shown.runs);
  }
}

/** @param {import("./study.js").Attempt<Study>} answer */
function show({ value: study, problem }) {
  const found = study?.results.value;
  say("problem", problem ?? study?.results.problem ?? "");
  form.classList.toggle("stale", !found);
  if (study) {
    showInputs(study.names, study.axis, study.usualAxis);
    const isLowered = ["ptx", "ir", "schedule"].includes(field("target").value);
    field("form").hidden = isLowered || study.reduces;
    field("lanes").hidden = isLowered;
  }
  if (!found) {
    byId("copy-text").toggleAttribute("disabled", true);
    return;
  }
  const runs = [
    { label: "strict, CPU", outputs: found.strict },
    { label: "fast, CPU", outputs: found.fast },
  ];
  shown = { results: { ...found, axis: study.axis ?? "x" }, runs };
  say("gpu", "Running the WGSL…");
  showText(found.text);
  redraw();
  afterPause(() => (gpuQueue = gpuQueue.then(runOnGpu)));
}

// ---- WebGPU ----

let gpuQueue = Promise.resolve();

/**
 * Adds a run for each mode, and says what happened.
 * @param {Results} results
 * @param {Run[]} runs
 */
async function addGpuRuns({ steps, inputs, strict, shaders }, runs) {
  const gpu = await openGpu();
  if (!gpu) {
    return "This browser has no WebGPU, so the WGSL is not run and native mode is not measured.";
  }
  if (strict.some((output) => countOf(output) > steps.length)) {
    return "The WGSL is not run, since an output has more elements than the plot.";
  }
  for (const [mode, { value: shader, problem }] of Object.entries(shaders)) {
    if (!shader) {
      return `There is no WGSL to run: ${problem}`;
    }
    const buffers = await runShader(gpu.device, shader, inputs, steps.length);
    const outputs = buffers.map((buffer, k) => {
      // A buffer is longer than its output, and has a float8 as a mere byte.
      const dtype = strict[k].dtype.startsWith("float8") ? strict[k].dtype : buffer.dtype;
      const { data } = cast(lanewise, { ...buffer, dtype }, dtype);
      return { data: data.subarray(0, strict[k].data.length), dtype, shape: strict[k].shape };
    });
    runs.push({ label: `${mode}, WGSL`, outputs });
  }
  return `The WGSL ran on ${gpu.name}, through WebGPU.`;
}

/** @type {typeof shown} */
let latestOnGpu;

async function runOnGpu() {
  const own = shown;
  if (!own || own === latestOnGpu) {
    return;
  }
  latestOnGpu = own;
  const status = await addGpuRuns(own.results, own.runs)
    .catch((error) => `WebGPU failed: ${error.message}`);
  if (own === shown) {
    say("gpu", status);
    showErrors(own.results, own.runs);
  }
}

// ---- Following the form ----

/** Gives a function that delays its work, and drops it if more work comes first. */
function debouncer() {
  let timer = 0;
  return (/** @type {() => unknown} */ work) => {
    clearTimeout(timer);
    timer = setTimeout(work, PAUSE_MS);
  };
}

const [afterPause, afterTyping] = [debouncer(), debouncer()];

/** @type {Worker} */
let worker;
let isBusy = false;
let restartTimer = 0; // not 0 if the form has changed since the worker was asked

function ask() {
  clearTimeout(restartTimer);
  restartTimer = 0;
  isBusy = true;
  worker.postMessage(readSettings());
}

function startWorker() {
  worker?.terminate();
  worker = new Worker("./worker.js", { type: "module" });
  worker.postMessage(binary);
  worker.onerror = () => show({ problem: "This browser could not start the page's worker." });
  worker.onmessage = ({ data }) => {
    if (restartTimer) {
      ask();
      return;
    }
    isBusy = false;
    form.setAttribute("aria-busy", "false");
    show(data);
  };
  ask();
}

function update() {
  const lines = field("expression").value.split("\n").length;
  field("expression").setAttribute("rows", `${Math.min(lines, 16)}`);
  form.setAttribute("aria-busy", "true");
  if (!worker) {
    startWorker();
  } else if (isBusy) {
    restartTimer = restartTimer || setTimeout(startWorker, PATIENCE_MS);
  } else {
    ask();
  }
}

function edit() {
  update();
  afterTyping(() => history.replaceState(null, "", currentLink()));
}

/**
 * @param {HTMLElement} button
 * @param {() => string} text
 */
function copyWith(button, text) {
  const label = button.textContent;
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(text());
      button.textContent = "Copied";
    } catch {
      button.textContent = "Not allowed"; // as on a page from another machine, without HTTPS
    }
    setTimeout(() => (button.textContent = label), 1500);
  };
}

function listFunctions() {
  byId("functions").replaceChildren(...lanewise.functions().flatMap((one, i, all) => [
    ...(one.group === all[i - 1]?.group ? [] : [make("h3", {}, one.group)]),
    make("p", {}, make("code", {}, `${one.name}(${one.parameters})`), one.description),
  ]));
}

form.oninput = edit;
form.onsubmit = (event) => event.preventDefault();
for (const button of byId("examples").querySelectorAll("button")) {
  button.onclick = () => {
    field("expression").value = button.value;
    edit();
  };
}
copyWith(byId("copy-link"), currentLink);
copyWith(byId("copy-text"), () => byId("text").textContent ?? "");
document.querySelector("details")?.addEventListener("toggle", listFunctions, { once: true });
addEventListener("resize", redraw);
addEventListener("hashchange", () => {
  followLink();
  update();
});
followLink();
update();
