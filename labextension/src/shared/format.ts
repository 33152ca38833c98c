export function size(megabytes: number): string {
  const [unit, factor] =
    megabytes >= 2 ** 20 ? ['TB', 2 ** 20] : megabytes >= 1024 ? ['GB', 1024] : ['MB', 1];
  return `${+(megabytes / factor).toFixed(1)} ${unit}`;
}

export function fileSize(bytes: number): string {
  if (bytes < 2 ** 20) {
    return bytes < 1024 ? `${bytes} B` : `${Math.round(bytes / 1024)} KB`;
  }
  return size(bytes / 2 ** 20);
}

export function duration(seconds: number): string {
  const units = [
    ['d', 86400],
    ['h', 3600],
    ['min', 60],
  ] as const;
  const [unit, factor] = units.find(([, each]) => seconds >= 2 * each) ?? ['s', 1];
  return `${Math.round(Math.max(seconds, 0) / factor)} ${unit}`;
}

export function clock(unixSeconds: number): string {
  const date = new Date(unixSeconds * 1000);
  return date.toDateString() === new Date().toDateString()
    ? date.toLocaleTimeString()
    : date.toLocaleString();
}

export function countOf(count: number, noun: string): string {
  return `${count.toLocaleString()} ${noun}${count === 1 ? '' : 's'}`;
}

/** `ap1.example.org#12.0` as `ap1#12.0`. */
export function shortId(id: string): string {
  return id.replace(/[@.][^#]*#/, '#');
}

/** The entries of a text that separates them by commas. */
export function listed(text: string): string[] {
  return text
    .split(',')
    .map((each) => each.trim())
    .filter(Boolean);
}
