# The long differential test against Node 26; docs/node.md describes it. It needs micromamba to
# fetch Node from conda-forge, unless NODE_26 names one that is already here.

NODE_26 ?= build/node-26/bin/node
NODE_PROGRAMS ?= 10000

.PHONY: test-node

test-node: build $(NODE_26)
	NODE=$(NODE_26) $(BIN)/python -m tests.node --count $(NODE_PROGRAMS)

build/node-26/bin/node:
	micromamba create -y -q -p "$(CURDIR)/build/node-26" -c conda-forge nodejs=26.10
