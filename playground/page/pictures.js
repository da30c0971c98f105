// Drawing the regions and the pauses.

// In the order of `Use` in picture.rs.
const REGION_USES = [
  ["not in memory", "#f1f2f5"],
  ["free", "#d3d8e0"],
  ["eden", "#2fb58b"],
  ["survivors", "#f0b429"],
  ["old", "#0072b2"],
  ["large object", "#9b59b6"],
];
const [ABSENT, FREE, EDEN, , OLD] = REGION_USES.map(([, colour]) => colour);
const PAUSE_KINDS = {
  Young: ["young", "#2fb58b"],
  ConcurrentStart: ["starts marking", "#56b4e9"],
  Remark: ["remark", "#cc79a7"],
  Cleanup: ["clean-up", "#7d8696"],
  Mixed: ["mixed", "#e69f00"],
  Full: ["full", "#c83c00"],
};

function formatBytes(bytes) {
  if (bytes < 1024) return `${bytes} bytes`;
  const power = Math.min(4, Math.floor(Math.log2(bytes) / 10));
  const count = bytes / 1024 ** power;
  return `${+count.toFixed(count < 100 ? 1 : 0)} ${" KMGT"[power]}iB`;
}

// A browser's clock ticks in tenths of a millisecond at best.
function formatTime(milliseconds) {
  if (milliseconds < 0.05) return "< 0.1 ms";
  return milliseconds < 1000 ? `${milliseconds.toFixed(1)} ms` : `${(milliseconds / 1000).toFixed(1)} s`;
}

function fillLegend(element, entries) {
  for (const [name, colour] of entries) {
    const entry = element.appendChild(document.createElement("span"));
    entry.appendChild(document.createElement("i")).style.background = colour;
    entry.append(name);
  }
}

// Clears a canvas, and gives it one pixel for each of the screen's.
function prepare(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
  Object.assign(canvas, { width, height });
  const pen = canvas.getContext("2d");
  const fill = (colour, ...rectangle) => {
    pen.fillStyle = colour;
    pen.fillRect(...rectangle);
  };
  return { pen, fill, width, height };
}

// The heap's limit, unless it is so far off that the regions in use would be too small to see.
function cellCount({ maps, mostRegions }) {
  const inMemory = Math.max(...maps.map((map) => map.length / 2));
  return Math.max(inMemory, Math.min(mostRegions, Math.max(256, 4 ** Math.ceil(Math.log2(inMemory) / 2))));
}

// A cell for each region, in address order, filled as far as it is in use. The map has two bytes for each: its use, and
// how full it is out of 255.
function drawRegions(canvas, map, count) {
  const { fill, width, height } = prepare(canvas);
  if (!map) return fill(ABSENT, 0, 0, width, height);
  const columns = 2 ** Math.round(Math.log2(Math.max(1, Math.sqrt((count * width) / height))));
  const rows = Math.ceil(count / columns);
  const gap = width / columns < 5 ? 0 : Math.round(devicePixelRatio);
  const edges = (index, cells, side) => [index, index + 1].map((edge) => Math.round((edge * side) / cells));
  for (let index = 0; index < count; index++) {
    const [left, right] = edges(index % columns, columns, width);
    const [top, bottom] = edges(Math.floor(index / columns), rows, height);
    const [colour, across, down] = [REGION_USES[map[2 * index] ?? 0][1], right - left - gap, bottom - top - gap];
    fill(colour === ABSENT ? ABSENT : FREE, left, top, across, down);
    fill(colour, left, top, Math.ceil((across * (map[2 * index + 1] ?? 0)) / 255), down);
  }
}

// The timeline has a column for each pause, and room for this many at least.
const LEAST_COLUMNS = 40;

function pauseAt(canvas, pauses, x) {
  return pauses[Math.floor((x / canvas.clientWidth) * Math.max(pauses.length, LEAST_COLUMNS))];
}

// Above, what each pause found in the heap and what it left. Below, how long it took.
function drawTimeline(canvas, pauses, chosen) {
  const { pen, fill, width, height } = prepare(canvas);
  const line = 18 * devicePixelRatio;
  const tall = height / 2 - line;
  const step = width / Math.max(pauses.length, LEAST_COLUMNS);
  const most = (measure) => Math.max(0, ...pauses.map(measure));
  const [bytes, time] = [most((pause) => Math.max(pause.before, pause.after)), most((pause) => pause.milliseconds)];
  for (const top of [line, height / 2 + line]) fill(ABSENT, 0, top, width, tall);

  pauses.forEach((pause, index) => {
    const left = Math.round(index * step);
    const across = Math.max(1, Math.round((index + 1) * step) - left - (step > 4 ? 1 : 0));
    const bar = (colour, base, share) => fill(colour, left, base, across, -Math.max(devicePixelRatio, share * tall));
    if (pause === chosen) fill("#c3c9d4", left, line, across, height);
    bar(`${EDEN}70`, height / 2, pause.before / (bytes || 1));
    bar(OLD, height / 2, pause.after / (bytes || 1));
    bar(PAUSE_KINDS[pause.kind][1], height, pause.milliseconds / (time || 1));
  });

  pen.font = `${12 * devicePixelRatio}px system-ui, sans-serif`;
  pen.fillStyle = "#5f6877";
  const scale = (text) => (pauses.length ? `, up to ${text}` : "");
  pen.fillText(`In use before (light) and after (dark)${scale(formatBytes(bytes))}`, 0, line * 0.75);
  pen.fillText(`Length${scale(formatTime(time))}`, 0, height / 2 + line * 0.75);
}
