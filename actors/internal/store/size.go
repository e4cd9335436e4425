package store

import "github.com/troupe/troupe/actors/session"

// fixedBytes is the estimate for the ids, times and numbers of a message or a part.
const fixedBytes = 256

// InputBytes estimates the memory that an input takes, without its blobs.
func InputBytes(in session.Input) int {
	size := len(in.Text) + len(in.Description) + len(in.Metadata) + filesBytes(in.Files)
	for _, skill := range in.Skills {
		size += len(skill.Text)
	}
	return size
}

// MessageBytes estimates the memory that a message takes, without its blobs.
func MessageBytes(m session.Message) int {
	size := fixedBytes + InputBytes(m.Input)
	for _, p := range m.Parts {
		size += fixedBytes + len(p.Text) + len(p.Native) + len(p.Call.Arguments)
		if p.Result == nil {
			continue
		}
		size += len(p.Result.Metadata) + filesBytes(p.Result.Files)
		for _, text := range p.Result.Output {
			size += len(text)
		}
	}
	return size
}

func filesBytes(files []session.File) (size int) {
	for _, f := range files {
		size += len(f.URI) + len(f.Name) + len(f.Description) + len(f.Data)
	}
	return size
}
