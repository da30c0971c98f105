// Runs one program. It never returns to its event loop meanwhile, so the page stops it by ending the worker.
//
// A program can print and pause faster than a page can draw, and this worker cannot hear the page ask it to wait. So it
// has an allowance of messages. Beyond that, news waits in a batch, which keeps only the latest of it.

const BURST = 500;
const MESSAGES_PER_MILLISECOND = 0.03;

onmessage = ({ data: { module, flags, source, limits } }) => {
  const totals = { count: 0, paused: 0, longest: 0, allocated: 0, used: 0 };
  let batch = { output: "", pauses: [] };
  let allowance = BURST;
  let [lastNews, started] = [performance.now(), performance.now()];
  let memory, error;

  function send(end) {
    const [output, pauses] = [batch.output.slice(-limits.output - 1), batch.pauses.slice(-limits.pauses)];
    postMessage({ output, pauses, totals, end });
    batch = { output: "", pauses: [] };
  }

  function sendIfAllowed() {
    const now = performance.now();
    allowance = Math.min(BURST, allowance + (now - lastNews) * MESSAGES_PER_MILLISECOND);
    lastNews = now;
    if (allowance < 1) return;
    // Much text costs the page as much as many messages.
    allowance = Math.max(0, allowance - 1 - batch.output.length / 1000);
    send();
  }

  // An address of 2 GiB or more arrives as a negative number.
  const bytes = (start, length) => new Uint8Array(memory.buffer, start >>> 0, length >>> 0);
  const text = (start, length) => new TextDecoder().decode(bytes(start, length));
  const decoder = new TextDecoder();

  const page = {
    now: () => performance.timeOrigin + performance.now(),
    write(start, length) {
      batch.output += decoder.decode(bytes(start, length), { stream: true });
      sendIfAllowed();
    },
    pause(start, length, maps, before, after) {
      const pause = JSON.parse(text(start, length));
      pause.maps = [bytes(maps, before).slice(), bytes(maps + before, after).slice()];
      totals.count += 1;
      totals.paused += pause.milliseconds;
      totals.longest = Math.max(totals.longest, pause.milliseconds);
      totals.allocated += Math.max(0, pause.before - totals.used);
      totals.used = pause.after;
      batch.pauses.push({ ...pause, number: totals.count });
      sendIfAllowed();
    },
    finish(allocated, used) {
      Object.assign(totals, { allocated, used });
    },
    fail(start, length) {
      error = text(start, length);
    },
  };

  let status;
  try {
    const { exports } = new WebAssembly.Instance(module, { page });
    memory = exports.memory;
    const pass = (string) => {
      const encoded = new TextEncoder().encode(string);
      const start = exports.allocate(encoded.length);
      bytes(start, encoded.length).set(encoded);
      return [start, encoded.length];
    };
    const inputs = [...pass(flags), ...pass(source)];
    started = performance.now();
    status = exports.run(...inputs);
  } catch (trap) {
    // A panic has given its own message.
    error ??= `the interpreter has run out of memory or stack outside the heap (${trap.message})`;
  }
  send({ status, error, milliseconds: performance.now() - started });
};
