// An unmodified go-libp2p-kad-dht server on loopback, which shows a relay descriptor in its Noise handshakes.
// It reads one JSON command from each line of stdin, and writes one JSON reply.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"net"
	"os"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p"
	dht "github.com/libp2p/go-libp2p-kad-dht"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/p2p/muxer/yamux"
	"github.com/libp2p/go-libp2p/p2p/security/noise"
	"github.com/libp2p/go-libp2p/p2p/security/noise/pb"
	"github.com/libp2p/go-libp2p/p2p/transport/tcp"
	"google.golang.org/protobuf/encoding/protowire"
)

const descriptorField = 1025

// descriptors carries ours in each handshake, and keeps those that come back. It verifies none.
type descriptors struct {
	sync.Mutex
	ours   []byte
	theirs []string
}

func (d *descriptors) Send(context.Context, net.Conn, peer.ID) *pb.NoiseExtensions {
	d.Lock()
	defer d.Unlock()
	extensions := &pb.NoiseExtensions{}
	tag := protowire.AppendTag(nil, descriptorField, protowire.BytesType)
	extensions.ProtoReflect().SetUnknown(protowire.AppendBytes(tag, d.ours))
	return extensions
}

func (d *descriptors) Received(_ context.Context, _ net.Conn, extensions *pb.NoiseExtensions) error {
	unknown := extensions.ProtoReflect().GetUnknown()
	field, _, length := protowire.ConsumeTag(unknown)
	if field != descriptorField {
		return errors.New("the handshake carried no descriptor")
	}
	descriptor, _ := protowire.ConsumeBytes(unknown[length:])
	d.Lock()
	defer d.Unlock()
	d.theirs = append(d.theirs, string(descriptor))
	return nil
}

// highestRevision prefers the newest route, and checks no signature.
type highestRevision struct{}

func revisionOf(value []byte) (int64, error) {
	var route struct{ Revision int64 }
	err := json.Unmarshal(value, &route)
	return route.Revision, err
}

func (highestRevision) Validate(_ string, value []byte) error {
	_, err := revisionOf(value)
	return err
}

func (highestRevision) Select(_ string, values [][]byte) (int, error) {
	best, highest := 0, int64(-1)
	for index, value := range values {
		if revision, _ := revisionOf(value); revision > highest {
			best, highest = index, revision
		}
	}
	return best, nil
}

type command struct {
	Op    string
	Key   []byte // Base64 in JSON.
	Value string
}

func run(kad *dht.IpfsDHT, handshakes *descriptors, c command) (any, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	switch c.Op {
	case "address":
		return kad.Host().Addrs()[0].String() + "/p2p/" + kad.PeerID().String(), nil
	case "describe":
		handshakes.Lock()
		defer handshakes.Unlock()
		handshakes.ours = []byte(c.Value)
		return nil, nil
	case "descriptors":
		handshakes.Lock()
		defer handshakes.Unlock()
		return append([]string{}, handshakes.theirs...), nil
	case "connect":
		other, err := peer.AddrInfoFromString(c.Value)
		if err != nil {
			return nil, err
		}
		return nil, kad.Host().Connect(ctx, *other)
	case "put":
		return nil, kad.PutValue(ctx, string(c.Key), []byte(c.Value))
	case "get":
		value, err := kad.GetValue(ctx, string(c.Key))
		return string(value), err
	case "closest":
		return kad.GetClosestPeers(ctx, string(c.Key))
	}
	return nil, errors.New("no such command")
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	handshakes := &descriptors{}
	host := must(libp2p.New(
		libp2p.ListenAddrStrings("/ip4/127.0.0.1/tcp/0"),
		libp2p.Transport(tcp.NewTCPTransport),
		libp2p.Muxer(yamux.ID, yamux.DefaultTransport),
		libp2p.Security(noise.ID, func(id protocol.ID, key crypto.PrivKey) (*noise.SessionTransport, error) {
			return must(noise.New(id, key, nil)).WithSessionOptions(noise.EarlyData(handshakes, handshakes))
		}),
		libp2p.DisableRelay(),
		libp2p.DisableMetrics(),
	))
	kad := must(dht.New(host,
		dht.Mode(dht.ModeServer),
		dht.ProtocolPrefix("/meshline"),
		dht.Validator(highestRevision{}),
		dht.DisableProviders(),
		dht.DisableAutoRefresh(),
	))
	// The library learns of peers through Identify, which Meshline does not have. There, the handshake admits them.
	host.Network().Notify(&network.NotifyBundle{ConnectedF: func(_ network.Network, conn network.Conn) {
		_, _ = kad.RoutingTable().TryAddPeer(conn.RemotePeer(), true, false)
	}})

	input, output := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var c command
		if input.Decode(&c) != nil {
			return
		}
		result, err := run(kad, handshakes, c)
		reply := map[string]any{"result": result}
		if err != nil {
			reply["error"] = err.Error()
		}
		_ = output.Encode(reply)
	}
}
