// Drives the built page in headless Chromium. PAGE is its file, beside which this leaves screenshots.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { dirname, join } from "node:path";
import { after, before, test } from "node:test";
import { pathToFileURL } from "node:url";

import { chromium } from "playwright-core";

const url = pathToFileURL(process.env.PAGE).href;
const [requests, complaints] = [[], []];
let browser, page;

before(async () => {
  const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  page = await browser.newPage({ viewport: { width: 1360, height: 820 } });
  page.setDefaultTimeout(120_000);
  page.on("request", (request) => requests.push(request.url()));
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("console", (message) => complaints.push(message.text()));
  await page.goto(url);
});

after(() => browser?.close());

const text = (id) => page.locator(`#${id}`).textContent();
const until = (id, pattern) => page.locator(`#${id}`, { hasText: pattern }).waitFor({ state: "attached" });
const frame = () => page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));
const screenshot = (name) => page.screenshot({ path: join(dirname(process.env.PAGE), `${name}.png`), fullPage: true });

async function start({ sample, source, flags, collector = "G1" }) {
  if (sample) await page.selectOption("#sample", { label: sample });
  if (source !== undefined) await page.fill("#source", source);
  if (flags !== undefined || !sample) await page.fill("#flags", flags ?? "");
  await page.selectOption("#collector", { label: collector });
  await page.click("#run");
  await frame();
}

async function run(program) {
  await start(program);
  await until("status", / after /);
  return { status: await text("status"), output: await text("output"), error: await text("error") };
}

async function stop() {
  await page.click("#stop");
  await until("status", /^Stopped after/);
}

// The entries of the regions' legend whose colours a map shows.
function usesIn(id) {
  return page.locator(`#${id}`).evaluate((canvas) => {
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    const pixels = new Uint32Array(copy.getImageData(0, 0, canvas.width, canvas.height).data.buffer);
    const colours = [...new Set(pixels)].map((pixel) => `rgb(${pixel & 255}, ${(pixel >> 8) & 255}, ${(pixel >> 16) & 255})`);
    const entries = [...document.querySelectorAll("#region-legend span")];
    return entries.filter((entry) => colours.includes(entry.firstChild.style.background)).map((entry) => entry.textContent);
  });
}

for (const collector of ["G1", "Parallel"]) {
  test(`the first sample gives its answer and pauses, under ${collector}`, async () => {
    const { status, output, error } = await run({ sample: "Trees", collector });
    assert.match(status, /^Finished/, error);
    assert.match(output, /^8192 trees of depth 6: 516096 nodes\n[^]*the long-lived tree: 262143 nodes\n$/);
    assert.ok(parseInt(await text("pause-count")) > 0);
    await screenshot(`trees-${collector}`);
  });

  test(`the maps show eden become survivors, and then old, under ${collector}`, async () => {
    const source = "(define kept (make-list 20000 0)) (do ((i 0 (+ i 1))) ((= i 5000)) (make-list 100 i)) (collect-garbage) (display (length kept))";
    assert.equal((await run({ source, collector, flags: "-Xmx32m -Xmn4m" })).output, "20000");
    assert.match(await text("caption"), /\(full\) took .* because the program asked/);
    assert.deepEqual((await usesIn("after")).filter((use) => !/free|not in/.test(use)), ["old"]);
    await page.press("#timeline", "Home");
    await until("caption", /^Pause 1 \(young\)/);
    const [before, after] = [await usesIn("before"), await usesIn("after")];
    assert.ok(before.includes("eden") && !before.includes("survivors"), `${before}`);
    assert.ok(after.includes("survivors") && !after.includes("eden"), `${after}`);
  });

  test(`a heap that runs out says so, under ${collector}`, async () => {
    const { status, output, error } = await run({ sample: "A leak", collector });
    assert.match(status, /^Failed/);
    assert.match(output, /^20000 sessions\n/);
    assert.match(error, /^error: out of memory: .*-Xmx/);
    await screenshot(`leak-${collector}`);
  });
}

test("the other samples that end do what they say", async () => {
  assert.equal((await run({ sample: "Weak keys" })).output, "four documents: 4 entries\none document: 1 entries\n");
  assert.match((await run({ sample: "Out of memory" })).output, /^a huge vector: .+\nrunaway recursion: .+\nstill running\n$/);
  assert.match((await run({ sample: "Large objects" })).output, /^\d+\n$/);
  assert.ok((await usesIn("after")).includes("large object"));
  await screenshot("large");
});

test("an endless program is drawn as it runs, leaves the editor usable, and stops", async () => {
  await start({ sample: "An endless cache" });
  await until("output", /500000 requests/);
  const count = await text("pause-count");
  await page.locator("#pause-count", { hasNotText: count }).waitFor();
  await screenshot("running");
  await page.fill("#source", "(define (f x)");
  await page.press("#source", "Enter");
  assert.equal(await page.inputValue("#source"), "(define (f x)\n  ");
  assert.equal(await text("status"), "Running");
  await stop();
  await Promise.all(page.workers().map((worker) => new Promise((done) => worker.once("close", done))));
  assert.ok(await page.isDisabled("#stop"));
});

test("a loop that never allocates shows what it has printed, and stops", async () => {
  await start({ source: '(display "spinning") (let loop () (loop))' });
  await until("output", "spinning");
  await stop();
});

test("floods of output and of pauses are cut down to the latest", async () => {
  await start({ source: '(do ((i 0 (+ i 1))) (#f) (display (make-string 500 #\\x)) (when (odd? i) (collect-garbage)))' });
  await until("output", /^\[earlier output/);
  await until("pause-count", /\d,\d\d\d/);
  await stop();
  assert.ok((await text("output")).length < 21_000);
  const [first, last] = (await text("window")).match(/\d+/g).map(Number);
  assert.equal(last - first + 1, 300);
});

test("running again replaces a run that is under way", async () => {
  await start({ source: '(let loop () (display "old") (loop))' });
  await until("output", "old");
  await page.fill("#source", '(display "new")');
  await page.press("#source", "Control+Enter");
  await until("status", /^Finished/);
  assert.equal(await text("output"), "new");
});

test("mistakes are shown as text", async () => {
  for (const [program, expected] of [
    [{ source: "\n(display (+ 1 2)" }, /^error: program:2: /],
    [{ source: '(define (f x) (car x))\n(f "<b>")' }, /car[^]*"<b>"[^]*program:1/],
    [{ source: "(define (f) (+ 1 (f))) (f)" }, /stack|memory/],
    [{ source: `${"(list ".repeat(5000)}${")".repeat(5000)}` }, /nest/],
    [{ source: "(thread-start! (make-thread list))" }, /thread/],
    [{ source: '(open-input-file "a")' }, /^error: open: a: .*not supported/],
    [{ source: "1", flags: "-Xmxx" }, /-Xmx/],
  ]) {
    const { status, error } = await run(program);
    assert.match(status, /^Failed/, program.source);
    assert.match(error, expected);
  }
  const root = "(call-with-values (lambda () (exact-integer-sqrt 1000000000001)) (lambda both (display both)))";
  assert.equal((await run({ source: root })).output, "(1000000 1)");
  assert.match((await run({ source: "(exit 3)" })).status, /^Exited with status 3/);
  assert.match((await run({ source: "" })).status, /^Finished/);
  assert.equal((await run({ source: '(display "λ <i>→</i>")' })).output, "λ <i>→</i>");
});

test("it fits a telephone", async () => {
  await page.setViewportSize({ width: 390, height: 800 });
  await run({ sample: "Weak keys" });
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  await screenshot("narrow");
});

test("it has loaded nothing but itself, and logged nothing", () => {
  assert.deepEqual(requests.filter((request) => !/^(blob|data):/.test(request)), [url]);
  assert.deepEqual(complaints, []);
});
