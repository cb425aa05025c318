package cluster

import (
	"path/filepath"

	"github.com/callstead/callstead/internal/nats/embedded"
	"github.com/callstead/callstead/internal/nats/receipts"
	"github.com/callstead/callstead/internal/nats/store"
)

// addFiles tells the store what this node can do because the files of a NATS server are its own.
func (n *Node) addFiles(keeping *store.Config, embedding embedded.Config) {
	if embedding.DataDir == "" {
		return
	}
	keeping.Server, keeping.Wipe = n.embedded.Name(), n.embedded.Wipe
	keeping.Fsync = embedding.Fsync
	if embedding.ClusterListen == "" {
		keeping.Receipts = receipts.New(filepath.Join(embedding.DataDir, "receipts", string(keeping.Namespace)), keeping.Log)
		keeping.Damaged, keeping.StageInMemory = n.embedded.Damaged, n.embedded.StageInMemory
	}
}
