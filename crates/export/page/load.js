// Unpacks the data that the file carries.

/** @param {string} id */
function unpacked(id) {
  const text = atob(document.getElementById(id)?.textContent ?? "");
  const packed = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) packed[index] = text.charCodeAt(index);
  return new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip")));
}

/**
 * @param {Uint8Array} encoded
 * @returns {Rows}
 */
function rowsIn(encoded) {
  let offset = 0;
  const varint = () => {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = encoded[offset++];
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  };
  const length = varint();
  const column = () => {
    const values = new Float64Array(length);
    for (let index = 0; index < length; index++) values[index] = varint();
    return values;
  };
  return { thread: column(), kind: column(), stack: column(), first: column(), buckets: column(), weight: column(), count: column() };
}

/**
 * @param {Nodes} nodes
 * @returns {Tree}
 */
function treeOf({ size, place }) {
  const [parent, end] = [new Int32Array(size.length), new Int32Array(size.length)];
  for (let node = 0; node < size.length; node++) {
    let above = node - 1;
    while (above >= 0 && end[above] <= node) above = parent[above];
    parent[node] = above;
    end[node] = node + size[node];
  }
  return { parent, end, place: Int32Array.from(place) };
}

/** @returns {Promise<Unpacked>} */
export async function load() {
  /** @type {[Data, ArrayBuffer]} */
  const [data, buffer] = await Promise.all([unpacked("data").json(), unpacked("rows").arrayBuffer()]);
  const firsts = /** @type {Map<string, number>} */ (new Map());
  const lineOf = Int32Array.from(data.places, (place, index) => {
    const key = `${place.function}:${place.file}:${place.line}`;
    if (!firsts.has(key)) firsts.set(key, index);
    return firsts.get(key) ?? index;
  });
  const numbered = data.files.map(({ lines }) => new Map(lines.map((line) => [line.number, line])));
  const textOf = data.places.map(({ file, line }) => (file === null || line === null ? undefined : numbered[file].get(line)));
  return { data, rows: rowsIn(new Uint8Array(buffer)), tree: treeOf(data.nodes), lineOf, textOf };
}
