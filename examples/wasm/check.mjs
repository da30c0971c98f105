// Checks the module: its imports, its size, its first memory, and that it collects.
//
// Usage: node check.mjs MODULE MODULE_WITHOUT_TENURE
import assert from "node:assert/strict";
import fs from "node:fs";

const [KIB, MIB] = [1 << 10, 1 << 20];
const [bytes, bare] = process.argv.slice(2).map((file) => fs.readFileSync(file));
const module = new WebAssembly.Module(bytes);
assert.deepEqual(WebAssembly.Module.imports(module), []);

const { sum_of_list: sumOfList, memory } = new WebAssembly.Instance(module).exports;
assert.equal(sumOfList(1000), 500_500);
const [added, first] = [bytes.length - bare.length, memory.buffer.byteLength];
console.log(`Tenure adds ${Math.ceil(added / KIB)} KiB to the module, which starts in ${first / KIB} KiB of memory`);

const sumOfLongList = () => assert.equal(sumOfList(3_000_000) >>> 0, (1_500_000 * 3_000_001) % 2 ** 32);
sumOfLongList();
const grown = memory.buffer.byteLength;
sumOfLongList();
assert.ok(memory.buffer.byteLength <= grown * 1.25, "the second heap has not used the first one's memory");
assert.ok(first <= 2 * MIB, "it starts in too much memory");
assert.ok(added <= 250 * KIB, "it adds too much to the module");
