class Head: pass
