import { WaystoneError } from '../../base/errors.ts';
import { parseSize } from '../../base/quantities.ts';
import type { PortalNodeOptions } from '../../portal/options.ts';
import { section, type Values } from './definition.ts';

/** What a running Portal node does to look after itself. */
export const UPKEEP = section('portal.', {
  nat: {
    value: 'upnp|none',
    about: 'upnp asks the router to forward the UDP port, by UPnP or NAT-PMP',
    default: 'none',
    read: readNat,
  },
  fillRate: {
    value: 'size',
    about: 'how much a second to fetch of missing content, and to copy to new neighbours; 0 for neither',
    default: '250kB',
    read: (text: string) => parseSize(text.replace(/\/s$/i, '')),
  },
});

export function upkeepOptionsFrom({
  nat,
  fillRate,
}: Values<typeof UPKEEP>): Pick<PortalNodeOptions, 'nat' | 'fillBytesPerSecond'> {
  return { nat, fillBytesPerSecond: fillRate };
}

function readNat(text: string): 'upnp' | 'none' {
  const choice = text.trim().toLowerCase();
  if (choice === 'upnp' || choice === 'none') return choice;
  throw new WaystoneError(
    'misuse',
    `${JSON.stringify(text)} is neither upnp, which covers NAT-PMP too, nor none`,
  );
}
