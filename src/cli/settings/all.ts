import type { Setting } from './definition.ts';
import { EXPORT } from './export.ts';
import { GENERAL } from './general.ts';
import { PORTAL } from './portal.ts';
import { RELAY, ROUTE } from './relay.ts';
import { IMPORT, SOURCES } from './sources.ts';
import { UPKEEP } from './upkeep.ts';

export const SETTINGS: readonly Setting[] = [
  GENERAL,
  PORTAL,
  SOURCES,
  UPKEEP,
  IMPORT,
  EXPORT,
  RELAY,
  ROUTE,
].flatMap(Object.values);
