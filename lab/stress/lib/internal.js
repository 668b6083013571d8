/** A module that no entry point exports, from the build. */
export function internal(path) {
  return import(new URL(`../${path}.js`, import.meta.resolve('waystone/portal')).href);
}
