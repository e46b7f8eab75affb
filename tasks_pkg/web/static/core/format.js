// Writes numbers, sizes, times and values for people, as the commands do.

const SIZE_UNITS = ["B", "kB", "MB", "GB", "TB"];

export function count(number) {
  return number.toLocaleString("en");
}

export function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** JSON has null for NaN and the infinities. */
export function metric(number) {
  if (number === null) {
    return "not finite";
  }
  const magnitude = Math.abs(number);
  const rounded = Number(number.toPrecision(5));
  const isExtreme = magnitude > 0 && (magnitude < 1e-4 || magnitude >= 1e9);
  return isExtreme ? rounded.toExponential() : String(rounded);
}

export function value(item) {
  return typeof item === "string" ? item : JSON.stringify(item);
}

export function size(bytes) {
  const power = Math.min(SIZE_UNITS.length - 1, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${SIZE_UNITS[power]}`;
}

export function duration(seconds) {
  if (seconds < 60) {
    return `${Number(seconds.toFixed(seconds < 10 ? 2 : 0))}s`;
  }
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) {
    return `${minutes}m ${Math.floor(seconds % 60)}s`;
  }
  const hours = Math.floor(minutes / 60);
  return hours < 48 ? `${hours}h ${minutes % 60}m` : `${Math.floor(hours / 24)}d ${hours % 24}h`;
}

export function time(seconds) {
  const style = { dateStyle: "medium", timeStyle: "short" };
  return new Date(1000 * seconds).toLocaleString(undefined, style);
}

/** Write an amount of a node's resource, which is named "cpus", "memory" or "gpu 0". */
export function amount(resource, number) {
  return resource === "cpus" ? counted(Number(number.toFixed(2)), "CPU") : size(number);
}

export function resourceName(resource) {
  return { cpus: "CPUs", memory: "Memory" }[resource] ?? resource.toUpperCase();
}
