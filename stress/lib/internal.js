/** A module that no entry point exports, from wherever `waystone/*` leads: the build, or in tests the source. */
export function internal(path) {
  return import(new URL(`../${path}.js`, import.meta.resolve('waystone/portal')).href);
}
