/** Eight tables of 256 for CRC-32C, each one byte further along than the last. */
const CRC = new Int32Array(8 * 256);
const crcAt = (index: number): number => CRC[index] as number;
for (let index = 0; index < CRC.length; index++) {
  let crc = index < 256 ? index : crcAt(index - 256);
  for (let bit = 0; bit < 8; bit++) crc = crc & 1 ? (crc >>> 1) ^ 0x82f63b78 : crc >>> 1;
  CRC[index] = crc;
}

export function crc32c(bytes: Buffer): number {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  let crc = -1;
  let at = 0;
  for (const last = bytes.length - 8; at <= last; at += 8) {
    const low = crc ^ view.getInt32(at, true);
    const high = view.getInt32(at + 4, true);
    crc = crcAt(1792 + (low & 255)) ^ crcAt(1536 + ((low >>> 8) & 255));
    crc ^= crcAt(1280 + ((low >>> 16) & 255)) ^ crcAt(1024 + (low >>> 24));
    crc ^= crcAt(768 + (high & 255)) ^ crcAt(512 + ((high >>> 8) & 255));
    crc ^= crcAt(256 + ((high >>> 16) & 255)) ^ crcAt(high >>> 24);
  }
  for (; at < bytes.length; at++) crc = crcAt((crc ^ view.getUint8(at)) & 255) ^ (crc >>> 8);
  return ~crc;
}
