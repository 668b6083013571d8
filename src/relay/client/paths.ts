/** The path of a relay's base address. */
export const API_PATH = '/meshline/v1';

/** Under the base address. */
export const PUBLIC_PATHS = {
  descriptor: '/relay/descriptor',
  resolve: '/account/route/resolve',
  /** Our addition: another relay's signed descriptor, so that a client can check a route whose home is down. */
  descriptorOf: '/waystone/descriptor',
};

export const ADMIN_PATHS = { prepare: '/prepare', publish: '/publish', trace: '/trace' };

/** Our addition: tells apart the outcomes that share one of the protocol's error codes. */
export const OUTCOME_HEADER = 'waystone-outcome';
