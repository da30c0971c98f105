// Runs a WASI program under Node.js, as cargo's runner.
//
// Usage: node wasi.mjs PROGRAM [ARGUMENT...]
//        node wasi.mjs --tests PROGRAM [FILTER...]
//
// A panic aborts on wasm32, so with --tests each test gets an instance of its own. One that stops where it first asks
// for a thread, a process, unwinding, conservative roots or the debugging mode counts as left out.
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import v8 from "node:v8";
import { Worker, isMainThread, workerData } from "node:worker_threads";

const PATIENCE_MS = 300_000;
const LACKING = /failed to spawn thread|code: 58, kind: Unsupported|needs (unwinding|a process|memory protection|an x86)/;
// Debian's WASI C library lacks the stubs that Rust's standard library expects of it.
const ENOTSUP = 58;
const NO_THREADS = new Proxy({}, { get: (_, name) => () => (name === "pthread_create" ? ENOTSUP : 0) });

// Resolves to the exit status. Standard output and error go to `output`, if that file is given.
function run(module, args, output) {
  const workerData = { module, args, output };
  const worker = new Worker(new URL(import.meta.url), { workerData, resourceLimits: { stackSizeMb: 64 } });
  const timer = output && setTimeout(() => worker.terminate(), PATIENCE_MS);
  return new Promise((resolve) => worker.on("exit", resolve)).finally(() => clearTimeout(timer));
}

async function runHere({ module, args, output }) {
  process.removeAllListeners("warning");
  const { WASI } = await import("node:wasi");
  const [stdout, stderr] = output ? Array(2).fill(fs.openSync(output, "w")) : [1, 2];
  const preopens = { ".": process.cwd(), "/tmp": os.tmpdir() };
  const env = process.env.TENURE_OPTIONS ? { TENURE_OPTIONS: process.env.TENURE_OPTIONS } : {};
  const wasi = new WASI({ version: "preview1", args, env, preopens, stdout, stderr, returnOnExit: true });
  try {
    process.exitCode = wasi.start(new WebAssembly.Instance(module, { ...wasi.getImportObject(), env: NO_THREADS }));
  } catch (trap) {
    fs.writeSync(stderr, `${trap.stack}\n`);
    process.exitCode = 134;
  }
}

async function runTests(module, program, filters) {
  const directory = fs.mkdtempSync(path.join(os.tmpdir(), "tenure-wasi-"));
  const capture = async (...args) => {
    const output = path.join(directory, "output");
    return { status: await run(module, [program, ...args], output), text: fs.readFileSync(output, "utf8") };
  };
  const listed = await capture("--list", "--format=terse", ...filters);
  const names = [...listed.text.matchAll(/^(.+): test$/gm)].map((match) => match[1]);
  const counts = { passed: 0, "left out": 0, failed: 0 };
  for (const name of names) {
    const { status, text } = await capture("--exact", "--nocapture", name);
    const isLeftOut = status === 0 ? text.includes(" 1 ignored") : LACKING.test(text);
    const verdict = isLeftOut ? "left out" : status === 0 && text.includes(" 1 passed") ? "passed" : "failed";
    counts[verdict] += 1;
    if (verdict === "failed") console.log(`FAILED ${name}\n${text}`);
  }
  fs.rmSync(directory, { recursive: true });
  console.log(`${path.basename(program)}: ${Object.entries(counts).map(([what, count]) => `${count} ${what}`).join(", ")}`);
  return listed.status !== 0 || counts.failed > 0 || counts.passed === 0 ? 1 : 0;
}

if (isMainThread) {
  // In Node.js 20, a garbage collection inside one of WASI's fast calls crashes the process.
  v8.setFlagsFromString("--no-turbo-fast-api-calls");
  const isTests = process.argv[2] === "--tests";
  const [program, ...args] = process.argv.slice(isTests ? 3 : 2);
  const module = await WebAssembly.compile(fs.readFileSync(program));
  process.exitCode = await (isTests ? runTests(module, program, args) : run(module, [program, ...args]));
} else {
  Error.stackTraceLimit = 30;
  await runHere(workerData);
}
