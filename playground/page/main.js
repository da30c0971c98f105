// The controls, and the state of the latest run.

// The page keeps this many of the latest characters and pauses.
const LIMITS = { output: 20_000, pauses: 300 };
const CAUSES = {
  Allocation: "an allocation found no room",
  LargeAllocation: "large objects filled the old generation",
  DirtyCards: "much had been written",
  ExternalMemory: "memory outside the heap grew",
  Requested: "the program asked",
  EvacuationFailure: "the pause before ran out of room",
  LastResort: "memory had all but run out",
  Marking: "marking needed it",
};

const element = (id) => document.getElementById(id);
const editor = new Editor(element("source"), element("line-numbers"));
const samples = JSON.parse(element("samples").textContent);
const workerUrl = URL.createObjectURL(new Blob([element("worker").textContent], { type: "text/javascript" }));

const blankRun = () => ({ status: "Ready", output: "", error: "", pauses: [], milliseconds: 0 });
let run = blankRun();
let module, isDrawDue;

function start() {
  if (!module) return;
  stop();
  const worker = new Worker(workerUrl);
  run = { ...blankRun(), worker, started: performance.now() };
  worker.onmessage = ({ data }) => run.worker === worker && receive(data);
  worker.onerror = (event) => run.worker === worker && finish("Failed", event.message ?? "the worker did not start");
  const flags = `${element("collector").value} ${element("flags").value}`;
  worker.postMessage({ module, flags, source: editor.text, limits: LIMITS });
  redraw();
}

function receive({ output, pauses, totals, end }) {
  run.output = (run.output + output).slice(-LIMITS.output - 1);
  run.pauses = [...run.pauses, ...pauses].slice(-LIMITS.pauses);
  run.totals = totals;
  if (end) {
    const outcome = end.error ? "Failed" : end.status ? `Exited with status ${end.status}` : "Finished";
    finish(outcome, end.error, end.milliseconds);
  }
  redraw();
}

function finish(outcome, error = "", milliseconds = performance.now() - run.started) {
  run.worker.terminate();
  Object.assign(run, { worker: null, status: `${outcome} after ${formatTime(milliseconds)}`, error, milliseconds });
  redraw();
}

function stop() {
  if (run.worker) finish("Stopped");
}

// However much news comes, a frame draws once.
function redraw() {
  if (isDrawDue) return;
  isDrawDue = true;
  requestAnimationFrame(() => {
    isDrawDue = false;
    if (run.worker) run.milliseconds = performance.now() - run.started;
    showProgram();
    showHeap();
  });
}

function show(id, text) {
  const hasChanged = element(id).textContent !== text;
  if (hasChanged) element(id).textContent = text;
  return hasChanged;
}

function showProgram() {
  element("run").disabled = !module;
  element("stop").disabled = !run.worker;
  show("status", run.worker ? "Running" : run.status);
  const box = element("console");
  const isAtEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 20;
  const output = run.output.length > LIMITS.output ? `[earlier output is not kept]\n${run.output}` : run.output;
  const hasOutput = show("output", output);
  if (show("error", run.error && `error: ${run.error}`) && run.error) box.scrollTop = element("output").offsetHeight;
  else if (hasOutput && isAtEnd) box.scrollTop = box.scrollHeight;
}

function showHeap() {
  const { totals, pauses } = run;
  show("pause-count", totals?.count.toLocaleString("en") ?? "–");
  show("longest", totals?.count ? formatTime(totals.longest) : "–");
  show("share", totals ? `${((100 * totals.paused) / (run.milliseconds || 1)).toFixed(1)}%` : "–");
  show("allocated", totals ? formatBytes(totals.allocated) : "–");
  show("used", totals ? formatBytes(totals.used) : "–");

  const pause = run.chosen ?? pauses.at(-1);
  show("caption", pause ? describe(pause) : "No pause has run yet.");
  show("region-size", pause ? `of ${formatBytes(pause.regionSize)}, in address order` : "");
  ["Before", "After"].forEach((moment, index) => {
    const id = moment.toLowerCase();
    const caption = pause ? `${moment}: ${formatBytes(pause[id])} in use` : moment;
    drawRegions(element(id), pause?.maps[index], pause && cellCount(pause));
    show(`${id}-caption`, caption);
    element(id).setAttribute("aria-label", `The regions. ${caption}`);
  });
  show("window", pauses.length ? `${pauses[0].number} to ${pauses.at(-1).number}; point at one to see its regions` : "");
  drawTimeline(element("timeline"), pauses, run.chosen);
}

function describe({ number, kind, cause, milliseconds, survived, promoted }) {
  const because = cause in CAUSES ? `, because ${CAUSES[cause]}` : "";
  const copies = [];
  if (survived) copies.push(`kept ${formatBytes(survived)} young`);
  if (promoted) copies.push(`made ${formatBytes(promoted)} old`);
  const work = copies.length ? ` It ${copies.join(" and ")}.` : "";
  return `Pause ${number} (${PAUSE_KINDS[kind][0]}) took ${formatTime(milliseconds)}${because}.${work}`;
}

function choose(pause) {
  run.chosen = pause;
  redraw();
}

function loadSample() {
  const sample = samples[element("sample").selectedIndex];
  editor.text = sample.text;
  element("flags").value = sample.flags;
}

const timeline = element("timeline");
timeline.addEventListener("pointermove", (event) => choose(pauseAt(timeline, run.pauses, event.offsetX)));
timeline.addEventListener("pointerdown", (event) => choose(pauseAt(timeline, run.pauses, event.offsetX)));
timeline.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && choose(undefined));
timeline.addEventListener("keydown", (event) => {
  const index = run.chosen ? run.pauses.indexOf(run.chosen) : run.pauses.length - 1;
  const next = { ArrowLeft: Math.max(0, index - 1), ArrowRight: index + 1, Home: 0, End: Infinity }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  choose(run.pauses[next]);
});
element("controls").addEventListener("submit", (event) => {
  event.preventDefault();
  start();
});
element("stop").addEventListener("click", stop);
element("sample").addEventListener("change", loadSample);
addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  start();
});
addEventListener("resize", redraw);

element("sample").append(...samples.map((sample) => new Option(sample.name)));
fillLegend(element("region-legend"), [2, 3, 4, 5, 1, 0].map((use) => REGION_USES[use]));
fillLegend(element("pause-legend"), Object.values(PAUSE_KINDS));
loadSample();
try {
  const encoded = atob(element("module").textContent);
  module = await WebAssembly.compile(Uint8Array.from(encoded, (character) => character.charCodeAt(0)));
} catch (error) {
  Object.assign(run, { status: "Failed", error: `this browser cannot load the interpreter: ${error.message}` });
}
redraw();
