export interface Definition<T = unknown> {
  /** What stands for the value in help. If it ends in `...`, the flag may be followed by several. */
  readonly value: string;
  readonly about: string;
  readonly default?: string;
  readonly isRequired?: boolean;
  /** Its flag may be repeated, and the file may give it as an array. */
  readonly isList?: boolean;
  /** Its flag takes no value, and has a `--no-` form. Its variable and its key take true or false. */
  readonly isToggle?: boolean;
  /** A variable that does the same job, and so also wins over the file. */
  readonly rival?: string;
  /** `directory` is the configuration file's, if the text came from there. */
  read(text: string, directory?: string): T;
}

export interface Setting extends Definition {
  readonly flag: string;
  readonly variable: string;
  /** In the file, with its section. */
  readonly key: string;
}

/** The settings that one command takes, by the names that commander gives their flags. */
export type Selection = Record<string, Setting>;

export type Values<S extends Selection> = { json?: boolean } & {
  [K in keyof S]:
    | Awaited<ReturnType<S[K]['read']>>
    | (S[K] extends { default: string } | { isRequired: true } ? never : undefined);
};

export const CONFIG_VARIABLE = 'WAYSTONE_CONFIG';

/** These have no flag and no key, and no message quotes them. */
export const SECRET_VARIABLES = {
  password: 'WAYSTONE_WALLET_PASSWORD',
  // Apart, so that one shell cannot make a relay and an account share a key by accident.
  RELAY: 'WAYSTONE_RELAY_WIF',
  ACCOUNT: 'WAYSTONE_ACCOUNT_WIF',
};

/** Names each setting: `dataDir` in `relay` is `--data-dir`, `WAYSTONE_RELAY_DATA_DIR` and `relay.data-dir`. */
export function section<const S extends Record<string, Definition>>(
  prefix: string,
  definitions: S,
): { [K in keyof S]: S[K] & Omit<Setting, keyof Definition> } {
  const named = Object.entries(definitions).map(([property, definition]) => {
    const name = property.replaceAll(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`);
    const key = prefix + name;
    const variable = `WAYSTONE_${key.toUpperCase().replaceAll(/[.-]/g, '_')}`;
    return [property, { ...definition, flag: `--${name}`, variable, key }];
  });
  return Object.fromEntries(named);
}

export function required<S extends Definition>(setting: S): S & { isRequired: true } {
  return { ...setting, isRequired: true };
}
