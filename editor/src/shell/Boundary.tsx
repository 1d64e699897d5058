import { Bug } from "lucide-react";
import { Component, type ReactNode } from "react";
import { messageOf } from "../api/client";
import { Button } from "../ui/Button";
import { Notice } from "./Notice";

/** A fault in drawing one part leaves the others, and autosave, working. */
export class Boundary extends Component<{ part: string; children: ReactNode }, { fault: string | null }> {
  override state = { fault: null };

  static getDerivedStateFromError(error: unknown) {
    return { fault: messageOf(error) };
  }

  override render() {
    if (this.state.fault === null) return this.props.children;
    return (
      <Notice icon={Bug} title={`${this.props.part} could not be drawn`}>
        <p className="wrap-anywhere font-mono text-xs">{this.state.fault}</p>
        <Button onClick={() => this.setState({ fault: null })}>Try again</Button>
      </Notice>
    );
  }
}
