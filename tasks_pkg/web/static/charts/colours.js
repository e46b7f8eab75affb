// Gives each line a colour, which it keeps while other lines come and go.

const PALETTE =
  "#4f7cf7 #f08c1a #1fa971 #e5484d #9b6bf2 #17b0c9 #e05fae #a3a119 #a9744f #7c8aa0".split(" ");
const GOLDEN_ANGLE = 137.5;

const MOST_REMEMBERED = 1000;

const numbers = new Map(JSON.parse(sessionStorage.getItem("colours")));
addEventListener("pagehide", () => {
  sessionStorage.setItem("colours", JSON.stringify([...numbers].slice(-MOST_REMEMBERED)));
});

/** Return a colour for each key. Only a key that has been away may have to change its colour. */
export function coloursOf(keys) {
  const owners = new Map();
  // The map is in the order of last use, so the keys that have stayed come first here.
  for (const [key, number] of [...numbers].reverse()) {
    if (keys.includes(key) && !owners.has(number)) {
      owners.set(number, key);
    }
  }
  let free = 0;
  return keys.map((key) => {
    let number = numbers.get(key);
    if (owners.get(number) !== key) {
      while (owners.has(free)) {
        free += 1;
      }
      number = free++;
    }
    numbers.delete(key);
    numbers.set(key, number);
    return colourOf(number);
  });
}

export function colourOf(number) {
  const hue = Math.round((number * GOLDEN_ANGLE) % 360);
  return PALETTE[number] ?? `hsl(${hue}, 60%, ${45 + 8 * (number % 3)}%)`;
}
