// speedscope.cjs FILE: checks a file against the schema that speedscope ships, and prints its total weight.
const assert = require("node:assert/strict");
const { readFileSync } = require("node:fs");
const Ajv = require("ajv");

const file = JSON.parse(readFileSync(process.argv[2], "utf8"));
const validate = new Ajv({ strict: false }).compile(require("speedscope/dist/release/file-format-schema.json"));
assert.ok(validate(file), JSON.stringify(validate.errors));
for (const { samples, weights } of file.profiles) {
  assert.equal(samples.length, weights.length);
  assert.ok(samples.flat().every((frame) => file.shared.frames[frame]));
}
console.log(file.profiles.flatMap(({ weights }) => weights).reduce((sum, weight) => sum + weight, 0));
