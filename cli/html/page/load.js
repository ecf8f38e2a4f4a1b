// Reads the data that cli/html/page.cc put into the document.
import { Run } from "brick/run.js";

/** @param {string} name */
function unpack(name) {
  const element = /** @type {HTMLElement} */ (document.getElementById(`${name}-data`));
  const text = atob(element.textContent);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; ++i) packed[i] = text.charCodeAt(i);
  return new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip")));
}

/** The columns of collector/export/explorer/tracks.h. @param {Uint8Array} bytes @param {number} size */
function decode(bytes, size) {
  let at = 0;
  return [true, false, false, true, false, false].map((isDelta) => {
    const column = new Float64Array(size);
    for (let i = 0, last = 0; i < size; ++i) {
      let byte = bytes[at++];
      const isNegative = byte & 1;
      // Bit operators stop at 32 bits.
      let value = (byte & 0x7f) >> 1;
      for (let scale = 64; byte & 0x80; scale *= 128) value += ((byte = bytes[at++]) & 0x7f) * scale;
      column[i] = last + (isNegative ? -value - 1 : value);
      if (isDelta) last = column[i];
    }
    return column;
  });
}

export async function load() {
  /** @type {[Summary, ArrayBuffer]} */
  const [summary, events] = await Promise.all([unpack("summary").json(), unpack("events").arrayBuffer()]);
  const size = summary.tracks.flatMap((track) => track.lanes).reduce((sum, lane) => sum + lane, 0);
  return new Run(summary, decode(new Uint8Array(events), size));
}
