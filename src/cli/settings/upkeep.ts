import { parseSize } from '../../base/quantities.ts';
import type { PortalNodeOptions } from '../../portal/options.ts';
import { section, type Values } from './definition.ts';
import { oneOf } from './values.ts';

/** What a running Portal node does to look after itself. */
export const UPKEEP = section('portal.', {
  nat: {
    value: 'upnp|none',
    about: 'upnp asks the router to forward the UDP port, by UPnP or NAT-PMP',
    default: 'none',
    read: oneOf(['upnp', 'none'] as const),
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
