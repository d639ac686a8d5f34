// Unpacks the data that the file carries.

/** @param {string} id */
function unpacked(id) {
  const text = atob(document.getElementById(id)?.textContent ?? "");
  const packed = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) packed[index] = text.charCodeAt(index);
  return new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip")));
}

/** @returns {Promise<[Data, Rows]>} */
export async function load() {
  const [data, buffer] = await Promise.all([unpacked("data").json(), unpacked("rows").arrayBuffer()]);
  const encoded = new Uint8Array(buffer);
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
  return [data, { thread: column(), kind: column(), stack: column(), first: column(), buckets: column(), weight: column(), count: column() }];
}
