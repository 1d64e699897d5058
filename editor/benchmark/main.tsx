/** The peer of benchmarks/editor.py: React Flow as its own guide uses it, with one text box a node. */
import {
  Background,
  type Edge,
  Handle,
  MiniMap,
  type Node,
  type NodeProps,
  Position,
  ReactFlow,
  useEdgesState,
  useNodesState,
  useReactFlow,
} from "@xyflow/react";
import "@xyflow/react/dist/style.css";
import { memo } from "react";
import { createRoot } from "react-dom/client";

type TextNode = Node<{ text: string }>;

const Box = memo(function Box({ id, data }: NodeProps<TextNode>) {
  const { updateNodeData } = useReactFlow();
  return (
    <div style={{ width: 264, height: 174, background: "white", border: "1px solid gray" }}>
      <Handle type="target" position={Position.Left} />
      <p>{id}</p>
      <textarea
        className="nodrag"
        value={data.text}
        onChange={(event) => updateNodeData(id, { text: event.target.value })}
      />
      <Handle type="source" position={Position.Right} />
    </div>
  );
});

const NODE_TYPES = { prompt: Box, user_input: Box };
const flow: { nodes: TextNode[]; edges: Edge[] } = await (await fetch("flow.json")).json();

function Page() {
  const [nodes, , onNodesChange] = useNodesState(flow.nodes);
  const [edges, , onEdgesChange] = useEdgesState(flow.edges);
  return (
    <ReactFlow {...{ nodes, edges, onNodesChange, onEdgesChange }} nodeTypes={NODE_TYPES} minZoom={0.05} fitView>
      <Background />
      <MiniMap />
    </ReactFlow>
  );
}

createRoot(document.getElementById("root") as HTMLElement).render(<Page />);
