// Package registry is a Relay Registry with the methods and records that Meshline Protocol 1.0 describes, for
// tests. It charges no fee, and has no governance.
package registry

import (
	"github.com/nspcc-dev/neo-go/pkg/interop"
	"github.com/nspcc-dev/neo-go/pkg/interop/iterator"
	"github.com/nspcc-dev/neo-go/pkg/interop/native/std"
	"github.com/nspcc-dev/neo-go/pkg/interop/runtime"
	"github.com/nspcc-dev/neo-go/pkg/interop/storage"
)

type RelayEntry struct {
	RelayID   interop.Hash160
	Endpoint  string
	Status    string
	UpdatedAt int
}

func GetRelay(relayID interop.Hash160) any {
	stored := storage.Get(storage.GetReadOnlyContext(), relayID)
	if stored == nil {
		return nil
	}
	return std.Deserialize(stored.([]byte))
}

func ListRelays() iterator.Iterator {
	return storage.Find(storage.GetReadOnlyContext(), "", storage.ValuesOnly|storage.DeserializeValues)
}

func RegisterRelay(relayID interop.Hash160, endpoint string) bool {
	return GetRelay(relayID) == nil && save(relayID, endpoint, "active")
}

func SetRelayEnabled(relayID interop.Hash160, enabled bool) bool {
	status := "disabled"
	if enabled {
		status = "active"
	}
	entry := GetRelay(relayID)
	return entry != nil && save(relayID, entry.(RelayEntry).Endpoint, status)
}

func save(relayID interop.Hash160, endpoint, status string) bool {
	if !runtime.CheckWitness(relayID) {
		return false
	}
	entry := RelayEntry{relayID, endpoint, status, runtime.GetTime()}
	storage.Put(storage.GetContext(), relayID, std.Serialize(entry))
	return true
}
